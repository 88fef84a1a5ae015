"""The values from rows that checks, monitors and errors leave in the run log."""

import re
from typing import Any

from freshline.config.needs import followers
from freshline.config.tables import Table
from freshline.deadline import Deadline
from freshline.runs.consent import HOLD
from freshline.runs.database import update
from freshline.runs.lineage import Lineage
from freshline.runs.store import StateStore
from freshline.source.redaction import redacted
from freshline.warehouse import Warehouse

_KEY = "hidden columns"
# Each table's columns that may quote a message, and those that identify a row.
_QUOTING = {
    "freshline_checks": (["message"], ["run", "step", "position"]),
    "freshline_steps": (["message", "warnings"], ["run", "step"]),
    "freshline_latest": (["message", "warnings"], ["warehouse", "step"]),
    "freshline_lines": (["message"], ["run", "line"]),
    "freshline_memory": (["value"], ["warehouse", "step", "key"]),
}


def without_samples(message: str) -> str:
    return re.sub(r", such as:(\n  .*)+", ".", message)


def steps_that_hid_columns(store: StateStore) -> set[str]:
    return store.steps_remembering(_KEY)


def forget_hidden_values(
    store: StateStore, warehouse: Warehouse, lineage: Lineage, step: str, deadline: Deadline
) -> None:
    """After a table's first load with more columns hidden, erase the samples that may show them."""
    config = lineage.config
    table = config.tables[step]
    hidden = [sorted(table.mask), sorted(table.exclude), sorted(table.chosen_columns)]
    if (store.recall(step, _KEY) or [[], [], []]) == hidden:
        return
    if not table.hides_columns:
        # So that the samples from now on are erased if the columns are hidden again.
        store.remember(step, _KEY, None)
        return
    readers = [other for other in config.needs if step in lineage.reads(other).steps]
    for name in {step, *readers, *followers(config.needs, step)}:
        _erase(store, name, table)
        # The rows of a held load never reached the table, so its next load does not erase them.
        if name in config.tables and warehouse.kept_diff(name, deadline, is_held=True):
            warehouse.keep_diff(name, None, deadline, is_held=True)
    store.remember(step, _KEY, hidden)


def _erase(store: StateStore, step: str, settings: Table) -> None:
    statements = [update("freshline_checks", {"sample_rows": []}, "step = ?", step)]
    for table, (texts, key) in _QUOTING.items():
        sql = f"select {', '.join(key + texts)} from {table} where step = ?"
        # An action's other memory holds what it must not do twice.
        sql += f" and key = '{HOLD}'" if "key" in key else ""
        for row in store.database.rows(sql, step):
            changes = {column: _cleared(row[column], settings) for column in texts}
            if not changes.items() <= row.items():
                where = " and ".join(f"{column} = ?" for column in key)
                statements.append(update(table, changes, where, *map(row.get, key)))
    store.database.write(*statements, durable=True)


def _cleared(value: Any, table: Table) -> Any:
    if isinstance(value, dict):
        return {key: _cleared(item, table) for key, item in value.items()}
    if isinstance(value, list):
        return [_cleared(item, table) for item in value]
    if not isinstance(value, str):
        return value
    # Monitors too give their values on indented lines.
    return redacted(re.sub(r"\n  .*", "", without_samples(value)), table)
