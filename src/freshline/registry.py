"""Finding sources, warehouses and actions by their entry points. Built-in ones are found so too."""

import contextlib
import functools
import sys
import traceback
from collections.abc import Iterator
from importlib.metadata import EntryPoint, distributions
from pathlib import Path
from typing import Any

from freshline.errors import FreshlineError, import_extra
from freshline.wording import listing


class Group:
    """One sort of plug-in. Nothing is imported before `load`."""

    def __init__(self, noun: str) -> None:
        self.noun = noun

    def names(self, *, only_built_in: bool = False) -> list[str]:
        return sorted({e.name for e in self._entries() if _is_built_in(e) or not only_built_in})

    def load(self, name: str) -> Any:
        """The class that is registered under a name."""
        # A built-in name is taken, so the other packages need not be searched for it.
        entries = [entry for entry in self._entries("freshline") if entry.name == name][:1]
        entries = entries or [entry for entry in self._entries() if entry.name == name]
        if not entries:
            # A configuration can only name what is installed or built in.
            raise FreshlineError(
                f"freshline's installation is out of date: it lists no {self.noun} '{name}'.",
                remedy="Install freshline again. In a checkout, run: pip install -e .",
            )
        entry = entries[0]
        # One package may be on the path twice. As with its modules, the first counts.
        if entries[1:] and len(packages := {e.dist.name for e in entries if e.dist}) > 1:
            raise FreshlineError(
                f"The packages {listing(sorted(packages))} each have a {self.noun} named '{name}'.",
                remedy="Uninstall all but one.",
            )
        if _is_built_in(entry):
            import_extra(entry.module, name)
        with self.blamed(name, "could not be loaded"):
            loaded = entry.load()
            if not isinstance(loaded, type):
                raise TypeError(f"{entry.value} is not a class")
        return loaded

    @contextlib.contextmanager
    def blamed(self, name: str, what: str = "failed") -> Iterator[None]:
        """Turn any other exception than freshline's into an error that names the plug-in."""
        try:
            yield
        except FreshlineError:
            raise
        except Exception as error:
            modules = {e.module.partition(".")[0] for e in self._entries() if e.name == name}
            places = [
                f" ({Path(frame.f_code.co_filename).name}, line {line})"
                for frame, line in traceback.walk_tb(error.__traceback__)
                if frame.f_globals.get("__name__", "").partition(".")[0] in modules
            ]
            cause = f"{type(error).__name__}: {error}{''.join(places[-1:])}"
            raise FreshlineError(f"The {self.noun} '{name}' {what}. {cause}") from error

    def _entries(self, package: str | None = None) -> list[EntryPoint]:
        installed = _installed(tuple(sys.path), package)
        return [entry for entry in installed if entry.group == f"freshline.{self.noun}s"]


SOURCES, WAREHOUSES, ACTIONS = Group("source"), Group("warehouse"), Group("action")


@functools.cache
def _installed(path: tuple[str, ...], package: str | None) -> list[EntryPoint]:
    """Once for each `sys.path`, and without parsing every package's list as `entry_points` does."""
    found = distributions(name=package)
    ours = (d for d in found if "[freshline." in (d.read_text("entry_points.txt") or ""))
    return [entry for each in ours for entry in each.entry_points]


def _is_built_in(entry: EntryPoint) -> bool:
    return entry.module.startswith("freshline.")
