"""How a running step tells the run log and the terminal what it is doing."""

from typing import Protocol


class Reporter(Protocol):
    def log(self, text: str) -> None:
        """Add a line to the step's log."""

    def warn(self, text: str) -> None:
        """Add a warning, which is shown with the step's outcome."""

    def progress(self, rows: int, of: int | None) -> None:
        """Say how many rows have been read so far."""
