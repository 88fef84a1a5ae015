"""Loads warehouse tables, proves the data is right, and only then refreshes the dashboards."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from freshline.errors import ConfigError, FreshlineError, UsageError
    from freshline.runs.observer import Observer
    from freshline.runs.project import Project
    from freshline.runs.request import RunRequest
    from freshline.runs.results import Outcome, RunResult, StepResult

__all__ = [
    "ConfigError",
    "FreshlineError",
    "Observer",
    "Outcome",
    "Project",
    "RunRequest",
    "RunResult",
    "StepResult",
    "UsageError",
]

_HOMES = ("errors", "runs.results", "runs.observer", "runs.request", "runs.project")


def __getattr__(name: str) -> Any:
    """Import the API on first use, so that importing any one module stays quick."""
    if name in __all__:
        for home in _HOMES:
            if found := getattr(importlib.import_module(f"{__name__}.{home}"), name, None):
                return found
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
