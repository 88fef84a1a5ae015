"""The errors that end a step. Each says what happened and, where it can, what to do."""

import importlib
from collections.abc import Iterable, Mapping
from types import ModuleType


class FreshlineError(Exception):
    """A fault that trying again would not cure. The step's outcome is `failed`."""

    def __init__(self, message: str, *, remedy: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.message}\n{self.remedy}" if self.remedy else self.message


class UsageError(FreshlineError):
    """Bad usage, found before anything is touched."""


class ConfigError(UsageError):
    """A bad configuration, found before anything is touched."""


class RetryableError(FreshlineError):
    """A fault known to pass, such as a lost connection. The step is tried again."""


class StartAgain(RetryableError):
    """A limit or a guess of freshline's own was wrong, and is put right. This uses up no retry."""


class Stopped(FreshlineError):
    """The step ran out of time or was cancelled."""


class Waiting(FreshlineError):
    """The input is not there yet. The step's outcome is `waiting`."""


class FileInUse(Waiting, RetryableError):
    """Another program has a database's file. A scheduled job is run again until it is free."""

    WORDS = "Another program has the file"


class Held(FreshlineError):
    """A guard or check refused the data. The step's outcome is `held`."""

    def __init__(
        self, message: str, *, remedy: str = "", figures: Mapping[str, int] | None = None
    ) -> None:
        super().__init__(message, remedy=remedy)
        self.figures = figures
        """If `--accept` can answer it: how bad each reason is. Consent covers lower ones too."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about an unknown name: the nearest, or what exists."""
    import difflib

    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f" Did you mean '{by_folded[nearest[0]]}'?"
    names = sorted(by_folded.values())
    if not names:
        return ""
    return f" Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import a module whose dependencies come with an optional extra."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        from importlib.metadata import requires

        # The packages are named, since there may be no folder to install freshline[extra] from.
        entries = (entry.partition(";") for entry in requires("freshline") or ())
        packages = " ".join(f'"{name.strip()}"' for name, _, when in entries if repr(extra) in when)
        raise FreshlineError(
            f"The package '{error.name}' is not installed. It is part of freshline[{extra}].",
            remedy=f"In freshline's Python environment, run: pip install {packages or error.name}",
        ) from error
