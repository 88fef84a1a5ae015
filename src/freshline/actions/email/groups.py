"""Who gets which mail: the action's own recipients, its `groups`, and those of `groups_from`."""

import contextlib
import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from freshline.actions.context import ActionContext
from freshline.config.addresses import address_list, split_address
from freshline.config.mail import EmailAction, Group
from freshline.errors import FreshlineError, Held
from freshline.services.mail.message import bare_addresses

MAX_GROUPS = 10_000
_HEADERS = ("to", "cc", "bcc")
_LAST_COUNT = "recipients"
# A jump is a rise by over this share, and by at least this many.
_JUMP_SHARE, _JUMP_LEAST = 0.5, 5


@dataclass(frozen=True)
class Audience:
    """The readers of one mail."""

    name: str
    group: Group
    faults: list[str] = field(default_factory=list)
    """What is wrong with its row of `groups_from`. The group holds only those who can be served."""

    @property
    def filters(self) -> Mapping[str, str]:
        return self.group.limits


def audiences(context: ActionContext, settings: EmailAction) -> dict[str, Audience]:
    """By a key that stays the same from one attempt to the next."""
    own = Group(to=settings.to, cc=settings.cc, bcc=settings.bcc)
    groups = ({"": own} if own.everyone else {}) | settings.groups
    found = {name: Audience(name, group) for name, group in groups.items()}
    if settings.groups_from and context.tables_exist:
        for audience in map(_audience, _rows(context, settings.groups_from.sql)):
            # Names may repeat. Recipients are left out, so that correcting one repeats no mail.
            digest = hashlib.sha256(repr((audience.name, audience.filters)).encode()).hexdigest()
            key = f"row {int(digest[:16], 16)}"
            while key in found and found[key] != audience:
                key += "+"
            found[key] = audience
    return found


def _rows(context: ActionContext, sql: str) -> Iterator[dict[str, Any]]:
    from freshline.actions.email.rows import first_rows

    with context.warehouse.query(sql, context.deadline) as reader:
        table = first_rows(reader, MAX_GROUPS)
    names = [n.lower() if n.lower() in ("name", *_HEADERS) else n for n in table.column_names]
    problem = ""
    if table.num_rows > MAX_GROUPS:
        problem = f"returns over {MAX_GROUPS:,} rows"
    elif not set(names) & set(_HEADERS):
        problem = "has no column named to, cc or bcc"
    elif repeated := [name for name, times in Counter(names).items() if times > 1]:
        problem = f"has two columns named '{repeated[0]}'"
    if problem:
        raise FreshlineError(
            f"groups_from {problem}. No mail was sent.",
            remedy="It returns a row for each mail, with its name, its recipients and its filters.",
        )
    # Sorted, so that rows with the same name and filters keep their keys.
    rows = table.rename_columns(names).to_pylist()
    yield from sorted(rows, key=lambda row: (str(row.get("name")), str(row)))


def _audience(row: dict[str, Any]) -> Audience:
    texts = {key: "" if value is None else str(value) for key, value in row.items()}
    filters = {key: text for key, text in texts.items() if key not in ("name", *_HEADERS)}
    name = texts.get("name") or ", ".join(filter(None, filters.values())) or texts.get("to", "")
    if blank := [key for key, text in filters.items() if not text.strip()]:
        return Audience(name, Group(), [f"The filter '{blank[0]}' of '{name}' is NULL or blank."])
    valid: dict[str, list[str]] = {header: [] for header in _HEADERS}
    faults = []
    for header in _HEADERS:
        given = row.get(header) or []
        for text in map(str, given if isinstance(given, list) else address_list(str(given))):
            with contextlib.suppress(ValueError):
                split_address(text)
                valid[header].append(text)
                continue
            faults.append(f"The group '{name}' has an address that is not valid: {text[:100]!r}.")
    if not (faults or any(valid.values())):
        faults.append(f"The group '{name}' has no address.")
    return Audience(name, Group.model_validate({**valid, "filters": filters}), faults)


def hold_a_jump(context: ActionContext, everyone: Mapping[str, Audience]) -> None:
    """Hold a mailing that has many more recipients than the last, or else note how many it has.

    A person counts once for each mail, since a bad join gives the same people each other's rows.
    """
    now = sum(len(bare_addresses(each.group.everyone)) for each in everyone.values())
    before = context.memory.get(_LAST_COUNT)
    if before and now - before >= _JUMP_LEAST and now > before * (1 + _JUMP_SHARE):
        figures = {"recipients": now}
        jump = f"The mails have {now:,} recipients; last time they had {before:,}"
        if not context.accepts(figures):
            raise Held(f"{jump} (+{now / before - 1:,.0%}). No mail was sent.", figures=figures)
        context.reporter.log(f"Accepted: {jump}.")
    if now:
        context.memory.put(_LAST_COUNT, now)
