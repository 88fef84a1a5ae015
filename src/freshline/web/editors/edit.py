"""Showing, saving and deleting one entry of the file."""

import hashlib
import json
import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Protocol

from fastapi import HTTPException
from fastapi.responses import Response

from freshline.config import Config, parse_config
from freshline.config.editing import SECTIONS, Change, EditConflict
from freshline.config.reader import InvalidSettings
from freshline.config.splicing import Keys, as_yaml, same
from freshline.errors import FreshlineError, UsageError
from freshline.runs.messages import some_of
from freshline.secrets import redact
from freshline.web.access import Page, go_to
from freshline.web.editors.file import EditedFile, explained
from freshline.web.editors.typed_secrets import TypedSecrets
from freshline.web.fields import Field
from freshline.web.forms import MORE, NEW_ROW, Form
from freshline.web.rendering import link
from freshline.wording import listing

Entry = dict[str, Any]
_NOT_IN_TRIALS = (*SECTIONS, "alerts")


class Edit(ABC):
    """The entry under the name that the address gives; with no name, a new one."""

    section: ClassVar[str]
    noun: ClassVar[str]
    can_rename: ClassVar[bool] = False

    def __init__(self, page: Page, name: str = "", kind: str = "") -> None:
        self.page, self.config, self.file = page, page.config, EditedFile(page)
        self.typed = {key: page.text(key) for key in page.form}
        """What the browser sent; nothing when the form is first opened."""
        self.form_id = self.typed.get("form") or secrets.token_hex(8)
        self.entries, self.name = self.read_entries(), name
        self._conflict = ""
        if name and self.entries.get(name) is None:
            if page.request.method != "POST":
                raise HTTPException(404, f"{page.site.path.name} has no {self.noun} '{name}'.")
            self._follow_missing_entry()
        self.written: Any = self.entries.get(self.name, {})
        """The entry as it stands in the file."""
        self.kind = self.kind_of(self.written if isinstance(self.written, dict) else {}, kind)
        self.version = _digest(self.written)
        self.form = Form(self.fields(), self.to_form(self.written))
        self.other_texts: dict[str, str] = {}
        """Those of the controls that are no settings."""

    # What each editor says for itself.

    @abstractmethod
    def fields(self) -> Sequence[Field]: ...

    def read_entries(self) -> Entry:
        return self.file.section(self.section)

    def sections_with(self, entries: Entry) -> Entry:
        return {self.section: entries}

    def kind_of(self, entry: Entry, asked: str) -> str:
        """Which form the entry gets, where there are several. A new one's kind is `asked`."""
        return ""

    def to_form(self, written: Any) -> Entry:
        """The entry in the shape that the fields have."""
        if not isinstance(written, dict):
            raise HTTPException(404, f"The {self.noun} '{self.name}' has no settings to edit here.")
        return written

    def from_form(self, entry: Entry) -> Any:
        return entry

    def first_texts(self) -> dict[str, str]:
        """What the form of a new entry begins with."""
        return {}

    def suggestions(self) -> dict[str, Sequence[str]]:
        """Values to offer for a field, by the end of its name."""
        return {}

    def dependents(self) -> str:
        """A sentence on why the entry cannot be deleted, if it cannot."""
        return ""

    def store(self, name: str, entry: Any) -> str:
        """Save the entry, and give the page to go on to."""
        self.write(self.change(name, entry), name, entry)
        return "/edit?done=saved"

    def remove(self) -> str:
        self.file.write(self.file.change(self.sections_with(self.others)))
        return "/edit?done=removed"

    def page_values(self) -> dict[str, Any]:
        """What the editor's own template needs."""
        return {}

    @property
    def back(self) -> str:
        return "/edit"

    # What they share.

    @property
    def address(self) -> str:
        return link(f"/edit/{self.noun}", name=self.name, kind=self.kind)

    @property
    def others(self) -> Entry:
        return {name: entry for name, entry in self.entries.items() if name != self.name}

    @property
    def typed_secrets(self) -> dict[str, str]:
        """Those that were typed into this form so far, by the names that they will have in .env."""
        return self.page.site.open_forms.get(self.form_id).secrets

    @cached_property
    def texts(self) -> dict[str, str]:
        """What the form is to hold, with `${NAME}` for each secret that was typed."""
        if not self.typed:
            return self._as_written | ({"name": self.name} if self.name else self.first_texts())
        texts = self._merged_with_file()[0] if self._is_stale else self.typed
        owner = self.section and (self.name or texts.get("name", "").strip() or self.noun)
        finder = TypedSecrets(self.file.current, owner, self.typed_secrets)
        return finder.taken_from(self.form, texts)

    @property
    def conflict(self) -> str:
        """What others have done to the entry since the form was opened, if anything."""
        return self._merged_with_file()[1] if self.typed and self._is_stale else self._conflict

    def entry(self) -> Any:
        """The entry as the form would have it. An untouched one stays as it was written."""
        entry = self.form.entry(self.texts)
        is_untouched = self.name and same(entry, self.to_form(self.written))
        return self.written if is_untouched else self.from_form(entry)

    def used_by(self, users: list[str]) -> str:
        """The sentence for `dependents`, if the entry has users."""
        if not users:
            return ""
        return f"{self.name} is used by {some_of(users)}. Change or delete that first."

    def change(self, name: str, entry: Any, **sections: Any) -> Change:
        entries = self.sections_with(self.others | {name: entry})
        renamed: dict[Keys, str] = {(self.section, self.name): name}
        return self.file.change(entries | sections, renamed, self.typed_secrets)

    def trial(self, sections: Entry) -> Config:
        """A configuration of only these sections and the top-level settings. It is never saved."""
        values = {k: v for k, v in self.file.current.yaml.values.items() if k not in _NOT_IN_TRIALS}
        return parse_config(as_yaml(values | sections), self.page.site.path, self.typed_secrets)

    def write(self, change: Change, name: str, entry: Any) -> None:
        self.file.write(change, {name: self.name} if self.name else {})
        old, new = (
            each if isinstance(each, dict) else {"url": each} for each in (self.written, entry)
        )
        changed = [key for key in old | new if not same(old.get(key), new.get(key))]
        changed += [f"{variable} in .env" for variable in change.secrets]
        if not self.name:
            self.page.record(f"Created the {self.noun} {name}.")
        elif name != self.name:
            self.page.record(f"Renamed the {self.noun} {self.name} to {name}.")
        if self.name and changed:
            self.page.record(f"Changed {listing(changed)} of the {self.noun} {name}.")

    def submit(self) -> str:
        """Do what the form asks, and give the page to go on to. Raises `FreshlineError`."""
        if self.conflict:
            raise EditConflict(self.conflict)
        if self._is_deleting and self.name:
            if why := self.dependents():
                raise UsageError(why)
            address = self.remove()
            self.page.record(f"Deleted the {self.noun} {self.name}.")
        else:
            address = self.store(self._new_name(), self.entry())
        self.page.site.open_forms.close(self.form_id)
        return address

    def show(self, error: FreshlineError | None = None) -> Response:
        status, message = 200, None
        if error:
            status = 409 if isinstance(error, EditConflict) else 400
            done = "deleted" if self._is_deleting else "saved"
            message = f"{self.explain(error)}\nNothing was {done}."
        return self.page.render(
            f"edit_{self.noun}.html",
            status,
            edit=self,
            fields=self.form.fields,
            texts=self.texts,
            seen=json.dumps({name: text for name, text in self._as_written.items() if text}),
            suggestions=self.suggestions(),
            NEW_ROW=NEW_ROW,
            error=message,
            **self.page_values(),
        )

    def explain(self, error: FreshlineError, name: str = "") -> str:
        if not isinstance(error, InvalidSettings):
            return redact(str(error))
        return explained(error, self.place(name or self.typed_name), self.form.fields)

    def place(self, name: str) -> tuple[str, ...]:
        return self.section, name

    @property
    def typed_name(self) -> str:
        typed = self.texts.get("name", "") if self.can_rename or not self.name else self.name
        return typed if typed == self.name else typed.strip()

    @property
    def _is_deleting(self) -> bool:
        return self.typed.get("do") == "delete"

    def _new_name(self) -> str:
        if not (name := self.typed_name):
            raise UsageError(f"Give the {self.noun} a name.")
        if name in self.others:
            raise UsageError(f"There is already a {self.noun} '{name}'.")
        return name

    def _follow_missing_entry(self) -> None:
        """Go on with the entry under its new name if it was renamed, or else as a new one."""
        old, version = self.name, self.typed.get("version")
        self.name = next((n for n, entry in self.entries.items() if _digest(entry) == version), "")
        if self.name:
            then = f"renamed to {self.name}. Save again to make your changes to that."
        else:
            then = "renamed or deleted. Save again to create it anew from this form."
        self._conflict = f"Since this page was opened, the {self.noun} {old} was {then}"
        if self.typed.get("name", old) == old:
            self.typed["name"] = self.name or old

    @property
    def _as_written(self) -> dict[str, str]:
        return self.form.texts | self.other_texts

    @property
    def _is_stale(self) -> bool:
        return bool(self.name) and self.typed.get("version") != self.version

    def _merged_with_file(self) -> tuple[dict[str, str], str]:
        """Each field as it was typed or, if untouched, as the file now has it; and what to say."""
        try:
            seen = dict(json.loads(self.typed.get("seen", "")))
        except (ValueError, TypeError):
            seen = self._as_written
        now, texts, notes = self._as_written, dict(self.typed), []
        labels = {name: field.title for name, field in self.form.all_fields(now).items()}
        for name in {**seen, **now}:
            was, theirs, ours = (each.get(name, "") for each in (seen, now, self.typed))
            label = labels.get(name) or ("More settings" if name == MORE else "")
            if theirs not in (was, ours) and ours == was:
                texts[name] = theirs
                notes += [f"{label} now shows that change."] if label else []
            elif theirs not in (was, ours) and label:
                theirs = ", ".join(theirs.splitlines())
                notes.append(f"{label} is now '{theirs}' in the file, and yours would replace it.")
        opening = f"The {self.noun} {self.name} has changed since this page was opened."
        return texts, " ".join([opening, *notes, "Look it over, and save again."])


class Submission(Protocol):
    def submit(self) -> str: ...
    def show(self, error: FreshlineError | None = None) -> Response: ...


def submitted(page: Page, make: Callable[[], Submission]) -> Response:
    """Carry out a form. A second click gets the answer to the first, which the browser drops."""
    forms = page.site.open_forms

    def digest() -> str:
        return _digest([str(page.request.url), page.form.multi_items(), EditedFile(page).version])

    with forms.saving:
        if forms.last_save[0] != digest():
            edit = make()
            try:
                address = edit.submit()
            except FreshlineError as error:
                return edit.show(error)
            forms.last_save = digest(), address
        return go_to(forms.last_save[1])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]
