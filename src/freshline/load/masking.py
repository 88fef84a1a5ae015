"""The key by which values are masked, and what a new `mask` means for a table's columns."""

import contextlib
import hmac
import re
import secrets
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from freshline.columns import MASK, MOMENTS, TEXT, Column, Kind, common_type, parse_type
from freshline.config import Config
from freshline.config.values import SHORTEST_MASK_KEY
from freshline.databases.dialect import WarehouseDialect
from freshline.errors import FreshlineError
from freshline.folders import close_to_others, keep_out_of_git
from freshline.load.goal import Goal
from freshline.load.request import Finding, LoadRequest
from freshline.secrets import remember
from freshline.source.selection import looks_private
from freshline.source.snapshot import Description
from freshline.warehouse.contract import Target, matching
from freshline.wording import listing

KEY_FILE = "mask.key"
_WRONG_KEY = "mask key"
_MAKING = threading.Lock()


@dataclass(frozen=True)
class MaskKey:
    secret: bytes = field(default=b"", repr=False)
    finding: Finding | None = None
    """Why the load is to be held, if this is not the key that the warehouse knows."""

    @property
    def id(self) -> str:
        """What the warehouse remembers of the key. No value's mask is made from this text."""
        return hmac.digest(self.secret, b"\xffkey", "sha256").hex()[:16] if self.secret else ""


def find_key(
    config: Config, request: LoadRequest, target: Target | None, *, may_make: bool
) -> MaskKey:
    """The project's key, if the table needs one. It is made when the first table does."""
    if not config.tables[request.table].mask:
        return MaskKey()
    known, path = _known_keys(target) if target else {}, config.folder / KEY_FILE
    with _MAKING:
        text = config.mask_key.get_secret_value() if config.mask_key else _read(path)
        if not text and may_make and (request.accepts(Finding(_WRONG_KEY, "")) or not known):
            _make(path, secrets.token_hex(32))
            request.reporter.log(f"Made the masking key {path}. Back it up, and keep it secret.")
            text = _read(path)
    # Without a key, the load is held or is only being planned.
    key = MaskKey((text or secrets.token_hex()).encode())
    if not known or key.id in known:
        return key
    tables = listing(sorted(set(known.values()))[:3])
    fault = "The masking key is not the one" if text else f"{KEY_FILE} is missing. It has the key"
    message = (
        f"{fault} that masked {tables}. Restore {path} from a backup, or give that key as "
        "`mask_key`. With a new key, no mask will match those made before."
    )
    return MaskKey(key.secret, Finding(_WRONG_KEY, message))


def _known_keys(target: Target) -> dict[str, str]:
    """The ids of the keys that will do, each with a table that it has masked."""
    state = target.state
    if state.record and state.record.mask_key:
        return {state.record.mask_key: str(state.name)}
    others = [*((str(state.name), r) for r in state.others.values()), *target.other_tables()]
    return {record.mask_key: name for name, record in others if record.mask_key}


def _read(path: Path) -> str:
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace").strip()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise FreshlineError(f"The masking key {path} cannot be read: {error.strerror}.") from None
    if len(text) < SHORTEST_MASK_KEY:
        raise FreshlineError(
            f"{path} is too short to be a key.", remedy="Restore it from a backup."
        )
    remember(text)
    return text


def _make(path: Path, text: str) -> None:
    try:
        keep_out_of_git(path)
        with path.open("x", encoding="utf-8") as file:
            close_to_others(path)
            file.write(f"{text}\n")
    except FileExistsError:
        pass
    except OSError as error:
        # As on a share that lets nobody set permissions. An empty file would pass for a lost key.
        with contextlib.suppress(OSError):
            if not path.stat().st_size:
                path.unlink()
        raise FreshlineError(
            f"The masking key {path} cannot be written: {error.strerror}.",
            remedy="Make up a long secret, and give it as `mask_key: ${MASK_KEY}`.",
        ) from None


def with_clear_values(goal: Goal) -> list[Column]:
    """The table's columns that are to be masked, and may hold values that are not."""
    state = goal.state
    done = state.record.masked if state.record and state.is_intact else ()
    named = matching(state.columns, goal.stored_names(goal.table.mask)).values()
    return [column for column in named if not _among(column, done)]


def dropped_while_clear(goal: Goal, source: Description) -> list[str]:
    """Newly masked columns that someone dropped, and that rejected rows or undo data may have."""
    state, record = goal.state, goal.state.record
    new = [name for name in source.masked if record and name not in record.masked]
    loaded = [name for name in new if name in goal.known_types or not state.columns]
    return [name for name in loaded if not matching(state.columns, [name])]


def room_for_masks(
    columns: list[Column], dialect: WarehouseDialect
) -> Iterator[tuple[Column, bool]]:
    """The columns that need another type, to hold both their present values and masks."""
    for column in columns:
        old = column.type
        is_plain = old.kind is Kind.TEXT and dialect.is_plain_text(old)
        if not is_plain or dialect.alters_values(old):
            yield Column(column.name, dialect.storable(TEXT)), False
        elif common_type(old, MASK) != old:
            yield Column(column.name, dialect.storable(MASK)), False


def newly_masked(goal: Goal) -> list[Column]:
    record = goal.state.record
    return [c for c in with_clear_values(goal) if not _among(c, record.masked if record else ())]


def findings(goal: Goal, source: Description) -> Iterator[Finding]:
    """Against losing clear values for good, and against mixing them with masks."""
    record, keeps = goal.state.record, goal.table.policy.keeps_rows
    if keeps and (names := listing(column.name for column in newly_masked(goal))):
        message = (
            f"The load would erase the clear values of {names} by masking them, even in rows "
            "that the source no longer has."
        )
        yield Finding(f"mask {names}", message)
    if keeps and not goal.table.mask and (names := listing(_newly_masked_upstream(goal))):
        message = (
            f"The rows that this table keeps may still have the clear values of {names}, and new "
            "masks will not match those. To mask them too, give this table its own `mask`."
        )
        yield Finding(f"clear {names}", message)
    for name, was in record.masked.items() if keeps and record else ():
        is_text = name in source.masked and source.origins[name].type.kind is Kind.TEXT
        if is_text and was and parse_type(was).kind in MOMENTS:
            message = (
                f"Column {name} changed from {was} to text at the source, so its new masks may "
                "not match those of the rows that are kept."
            )
            yield Finding(f"respelled {name}", message)
    for column in source.columns:
        if not record or column.name not in record.masked or column.name in source.masked:
            continue
        if column == source.cursor and goal.keeps_rows and goal.state.rows:
            raise FreshlineError(
                f"{column.name} cannot be the cursor, since the kept rows have only masks in it.",
                remedy="Choose another cursor, or load into a new table with `to`.",
            )
        message = f"{column.name} is no longer masked, so its clear values would be loaded."
        if keeps:
            message += " The rows that are kept have masks, which those values will not match."
        if keeps or looks_private(*source.at_source([column]), is_inferred=True):
            yield Finding(f"unmask {column.name}", message, reveals=True)


def renamed_out_of_hiding(goal: Goal, source: Description) -> Iterator[Finding]:
    """Settings name a column, so one that the source renames would arrive in the clear."""
    if not (record := goal.state.record):
        return
    names = [c.name for c in (*source.columns, *source.at_source(source.columns))]
    present = {name.casefold() for name in (*names, *source.unselected, *source.private)}
    present -= {name.casefold() for lacking in source.lacking.values() for name in lacking}
    hidden = [*record.left_out, *(name for name in record.masked if name in record.columns)]
    lost = listing(name for name in hidden if name.casefold() not in present)
    known = {*matching(goal.state.columns, names), *source.masked}
    new = listing(column.name for column in source.columns if column.name not in known)
    if lost and new:
        message = (
            f"{lost} was hidden, and the source now has {new} instead, which would be loaded in "
            "the clear. If it is the same data, add its new name to `mask` or `exclude`."
        )
        yield Finding(f"clear {new}", message, reveals=True)


def _newly_masked_upstream(goal: Goal) -> Iterator[str]:
    """Of the tables that a SQL table reads: the newly masked columns that it has or names."""
    text = " ".join([goal.table.sql or "", *(column.name for column in goal.state.columns)])
    for name in goal.new_masks_upstream:
        if re.search(rf"(?<!\w){re.escape(name.rpartition('.')[2])}(?!\w)", text, re.IGNORECASE):
            yield name


def _among(column: Column, names: Collection[str]) -> bool:
    return bool(matching([column], names))
