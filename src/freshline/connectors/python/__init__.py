"""Rows from a Python function.

It runs in a process of its own, so that it can be stopped, always has the file's newest code, and
cannot disturb the run by what it prints, imports or changes.
"""

import contextlib
import pickle
import re
import subprocess
import sys
from collections.abc import Iterator
from typing import IO, Annotated, Any

from pydantic import AfterValidator, Field

from freshline import secrets
from freshline.config.values import Settings as BaseSettings
from freshline.errors import FreshlineError
from freshline.processes import OWN_GROUP, end_tree, has_ended, inherited
from freshline.source.contract import BatchSource, SourceContext

_GRACE_SECONDS = 3


def _remembered(args: dict[str, Any]) -> dict[str, Any]:
    secrets.remember_parameters(args)
    return args


def _checked(function: str) -> str:
    if not re.fullmatch(r"(.+\.py|[\w.]+):[^\W\d][\w.]*", function):
        raise ValueError(f"Write '{function}' as a file and a function, like feeds.py:rates.")
    return function


class PythonSource(BatchSource):
    class Settings(BaseSettings):
        """A function that gives dicts, Arrow batches or data frames, or a dlt resource."""

        function: Annotated[str, AfterValidator(_checked)] = Field(
            description="`file.py:name` or `module:name`. It alone may stand for this part."
        )
        args: Annotated[dict[str, Any], AfterValidator(_remembered)] = Field(
            default_factory=dict, description="Its keyword arguments."
        )
        since: str | None = Field(
            None, description="The argument that gets the newest cursor loaded, or None."
        )

    def __init__(self, context: SourceContext) -> None:
        super().__init__(context)
        settings = self.settings
        args = sorted(
            f"{k}={v}" for k, v in settings.args.items() if not secrets.is_secret_parameter(k)
        )
        self.identity = f"python {settings.function} {args}"
        self.description = settings.function
        self.takes_since = bool(settings.since)

    def batches(self) -> Iterator[Any]:
        from freshline.actions.command_output import Output, output_file
        from freshline.source.batches import deserialized

        with output_file() as (sink, printed):
            output = Output(printed, self.context.reporter)
            try:
                with self._process(sink) as process:
                    while isinstance(message := _receive(process), bytes):
                        output.read()
                        yield deserialized(message)
                    has_ended(process, _GRACE_SECONDS)
            finally:
                output.finish()
        self.context.deadline.check()
        if isinstance(message, FreshlineError):
            raise message
        if message is None:
            how = f"ended before its last row, with status {process.returncode}"
            raise FreshlineError("\n".join([f"{self.description} {how}.", *output.ending]))

    @contextlib.contextmanager
    def _process(self, sink: IO[bytes]) -> Iterator[subprocess.Popen[bytes]]:
        settings = self.settings
        arguments = settings.args | ({settings.since: self.since} if settings.since else {})
        defaults = {"PYTHONIOENCODING": "utf-8", "RUNTIME__DLTHUB_TELEMETRY": "false"}
        with (
            subprocess.Popen(
                # -P: a file of the project must not stand in for a module that freshline imports.
                [sys.executable, "-P", "-u", "-m", f"{__name__}.child"],
                cwd=self.context.folder,
                env=defaults | inherited(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=sink,
                **OWN_GROUP,
            ) as process,
            self.context.deadline.interrupting(lambda: end_tree(process)),
        ):
            try:
                assert process.stdin
                # Not as the process's arguments, which anyone can read.
                with contextlib.suppress(OSError), process.stdin as stdin:
                    pickle.dump((settings.function, arguments, sys.path), stdin)
                yield process
            finally:
                if process.poll() is None:
                    end_tree(process)


def _receive(process: subprocess.Popen[bytes]) -> Any:
    """A batch's bytes, an error, or True after the last row. None if the process has gone."""
    assert process.stdout
    try:
        return pickle.load(process.stdout)
    except (EOFError, pickle.UnpicklingError):
        return None
