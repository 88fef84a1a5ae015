"""What `--accept` covers: the reasons of a table's hold, as far as someone was shown them."""

from collections.abc import Mapping, Sequence
from typing import Any

from freshline.load.request import Chart
from freshline.runs.request import RunRequest
from freshline.runs.results import Outcome, StepResult
from freshline.runs.store import StateStore

HOLD = "hold"
_UNATTENDED = ("schedule", "task", "launcher")
# Of a hold that cleared by itself, or whose figures were not kept.
_COVERS_NOTHING: dict[str, Any] = {"message": "", "latest": {}, "told": {}}


def charts_of_hold(store: StateStore, table: str) -> list[Chart]:
    """The figures behind a table's latest hold, against their history."""
    charts = (store.recall(table, HOLD) or {}).get("charts", ())
    return [Chart(**chart | {"history": tuple(map(tuple, chart["history"]))}) for chart in charts]


class Consent:
    """A hold stays on record until a run accepts it, so that an old remedy accepts nothing new."""

    def __init__(self, store: StateStore, request: RunRequest, tables: Sequence[str]) -> None:
        self._store, self._request = store, request
        self._holds: dict[str, dict[str, Any]] = {}
        latest = store.latest(tables)
        for table in tables:
            outcome = latest[table].outcome if table in latest else Outcome.UNCHANGED
            if self.is_given(table) or not outcome.is_good:
                hold = store.recall(table, HOLD) or (outcome is Outcome.HELD and _COVERS_NOTHING)
                self._holds |= {table: hold} if hold else {}

    def is_given(self, table: str) -> bool:
        return self._request.accept and table in (self._request.accept_only or [table])

    def shown(self, table: str) -> Mapping[str, int] | None:
        """None is consent in advance. It does not spread from a hold to the rest of its job."""
        seen = self._request.accept_seen
        if hold := self._holds.get(table):
            figures: Mapping[str, int] = hold["latest" if seen == hold["message"] else "told"]
            return figures
        answers_a_hold = any(map(self.is_given, self._holds))
        return {} if answers_a_hold and table not in self._request.names else None

    def covers(self, action: str, figures: Mapping[str, int]) -> bool:
        shown = self.shown(action)
        is_shown = shown is None or all(n <= shown.get(kind, -1) for kind, n in figures.items())
        return self.is_given(action) and is_shown

    def held(self, step: StepResult, figures: Mapping[str, int], charts: Sequence[Chart]) -> None:
        """The alert told of the first figures. Nobody sees a scheduled retry's, but on a page."""
        told = self._holds.get(step.name, _COVERS_NOTHING)["told"]
        is_unseen = told and self._request.triggered_by in _UNATTENDED
        hold = {"message": step.message, "latest": figures, "told": told if is_unseen else figures}
        self._store.remember(step.name, HOLD, hold | {"charts": list(map(vars, charts))})

    def published(self, table: str) -> None:
        if table in self._holds:
            self._store.remember(table, HOLD, None if self.is_given(table) else _COVERS_NOTHING)
