"""What the warehouse remembers about each table, committed together with its rows."""

import json
import sys
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from freshline.config.modes import MODES


class Gap(BaseModel):
    """Cursor values between which an archive may lack rows that the source no longer has."""

    model_config = ConfigDict(defer_build=True)

    after: str
    before: str
    found_at: datetime


class JournalState(BaseModel):
    """What a table's journal holds. Each number is a time, in seconds since 1970."""

    model_config = ConfigDict(defer_build=True)

    first: int
    """It has nothing older."""
    last: int = 0
    undone: list[str] = []
    """The columns by which rows that were taken back are known, while there are such rows."""
    undone_at: int = 0


class TableRecord(BaseModel):
    model_config = ConfigDict(defer_build=True)

    version: str
    """Changes when the rows do, and only then."""
    mode: str
    rows: int
    loaded_at: datetime
    """When the table was last brought up to date, changed or not."""
    changed_at: datetime
    full_at: datetime | None = None
    """When the source was last read in full."""
    newest: str | None = None
    """The highest cursor value that is not in the future, as text."""
    safe_until: datetime | None = None
    """With `source_keeps`: when the source starts to drop rows that the archive lacks."""
    gaps: list[Gap] = []
    inputs: dict[str, str] = {}
    """What was read: the versions of the tables that a derived table needs, or files' digests."""
    memory: dict[str, Any] = {}
    """What the source asked to have kept, such as the files that have been loaded."""
    columns: dict[str, str] = {}
    """The source's columns and types; blank for a type that no value has yet decided."""
    natives: dict[str, str] = {}
    """The same columns' types as the source spells them."""
    renamed: dict[str, str] = {}
    """The source's names for the columns that have another in the warehouse."""
    masked: dict[str, str] = {}
    """The masked columns, with their types at the source."""
    mask_key: str = ""
    """Tells whether a key is the one that masked them, and nothing else about it."""
    masks_upstream: list[str] = []
    """The masked columns of the tables that it was made from."""
    gone: list[str] = []
    """Columns that were loaded once, and no longer are."""
    left_out: list[str] = []
    """The source's columns that were not loaded, being excluded or private."""
    erased: list[str] = []
    """Those `gone` whose values are gone too, though a view or another tag may keep the column."""
    definition: str = ""
    """A digest of the settings that decide which rows are read and how they are matched."""
    source_digest: str = ""
    """A digest of where the rows came from, and of the columns that identify a row."""
    cutoff: str | None = None
    """Where a window began."""
    signature: str = ""
    """The warehouse's own evidence of the rows as we left them."""
    sizes: list[int] = []
    """The table's rows after each of the latest loads that changed it."""
    changes: list[datetime] = []
    """The first change of each of the latest days that had one."""
    flags: dict[str, str] = {}
    """What the monitors find unusual in this version, by kind, as a note for mails."""
    accepted_checks: dict[str, int] = {}
    """The checks whose failure on this version was accepted, and for how many rows."""
    rejected: int = 0
    """How many rows are in quarantine. They are not among the `rows`."""
    rejected_signature: str = ""
    counts: tuple[int, int, int, int] | None = None
    """The rows added, changed and removed to make this version, and by how many the table grew."""
    journal: JournalState | None = None
    is_undone: bool = False
    """Whether a load was undone, and the source has not been compared with the table since."""

    @property
    def all_rows(self) -> int:
        return self.rows + self.rejected


def tag_text(tag: Mapping[str, str]) -> str:
    """A table's `tag` as the bookkeeping spells it."""
    return json.dumps(tag) if tag else ""


def parse_record(text: str, format_version: int) -> TableRecord:
    """A stored record, migrated to the present format. It is saved so by its table's next load."""
    fields = json.loads(text)
    if format_version == 1:
        fields["signature"], fields["source_digest"] = fields["seal"], fields["origin"]
        fields["accepted_checks"] = dict.fromkeys(fields["accepted_checks"], sys.maxsize)
        # A file's digest has 64 digits and a table's version 32. Sizes and times were not kept.
        files = {name: [digest] for name, digest in fields["inputs"].items() if digest[32:]}
        fields["memory"] = {"files": files} if files else {}
        if files and not MODES[fields["mode"]].keeps_rows:
            # Some files were misread, so a mirror reads its own once more.
            fields["inputs"] = {}
    return TableRecord.model_validate(fields)
