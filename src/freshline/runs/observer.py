"""Following a run as it happens."""

from freshline.runs.results import RunResult, StepResult


class Observer:
    """Override what you need. The methods about steps are called from the steps' threads."""

    def began(self, run: RunResult) -> None:
        """The run is in the log, with its steps pending."""

    def started(self, step: StepResult) -> None:
        """A step is running."""

    def progressed(self, step: StepResult, rows: int, of: int | None) -> None:
        """A load has read this many rows."""

    def logged(self, step: StepResult, level: str, text: str) -> None:
        """A line was added to the log: `info`, `warning`, `retry` or `trace`."""

    def finished(self, step: StepResult) -> None:
        """A step has its outcome."""
