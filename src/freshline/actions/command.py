"""A program that runs on this machine, with its output in the log."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from freshline.actions import ActionRunner
from freshline.actions.command_output import Output, output_file
from freshline.actions.context import Memory
from freshline.actions.identity import Identity
from freshline.errors import FreshlineError
from freshline.processes import (
    OWN_GROUP,
    as_variables,
    before_a_quote,
    end_marked,
    end_tree,
    has_ended,
    started_at,
)

BATCH_SUFFIXES = (".bat", ".cmd")
_ON_WINDOWS = sys.platform == "win32"
_POLL_SECONDS = 0.2
_GRACE_SECONDS = 3
_RUNNING = "running command"
_MARK = "FRESHLINE_ATTEMPT"


class Command(ActionRunner):
    @property
    def _words(self) -> Sequence[str]:
        return self.context.action.command or ()

    @property
    def _folder(self) -> Path:
        return self.context.action.cwd or self.context.config.folder

    @property
    def _variables(self) -> Mapping[str, str]:
        return as_variables(self.context.action.env)

    def plan(self) -> str:
        line = subprocess.list2cmdline([str(self._program()), *self._words[1:]])
        job = self.context.job
        who = f" as {Identity.of(job.run_as).name}" if job and job.run_as else ""
        return f"Would run {line} in {self._folder}{who}."

    def run(self) -> str:
        memory = self.context.memory
        if said := end_leftover(memory):
            self.context.reporter.log(said)
        # Noted before the start, so that no kill leaves a process that nobody knows of.
        mark = int.from_bytes(os.urandom(12))
        memory.put(_RUNNING, {"mark": mark})
        try:
            return self._run(mark)
        finally:
            memory.put(_RUNNING, None)

    def _run(self, mark: int) -> str:
        name = self._words[0]
        with output_file() as (sink, source):
            output = Output(source, self.context.reporter)
            process = self._start(sink, mark)
            try:
                # In case it clears its variables.
                first = {"pid": process.pid, "start": started_at(process.pid)}
                self.context.memory.put(_RUNNING, {"mark": mark, **first})
                while not has_ended(process, min(_POLL_SECONDS, self.context.deadline.remaining)):
                    self.context.deadline.check()
                    output.read()
            except BaseException:
                end_tree(process, _GRACE_SECONDS)
                process.wait()
                # One that left the group would run beside the next attempt.
                end_marked(_MARK, str(mark), None, None, _GRACE_SECONDS)
                raise
            finally:
                output.finish()
        if status := process.returncode:
            how = f"exited with status {status}" if status > 0 else f"was ended by signal {-status}"
            raise FreshlineError("\n".join([f"{name} {how}.", *output.ending]))
        return f"Ran {name}."

    def _program(self) -> Path:
        name, folder = self._words[0], self._folder
        if not folder.is_dir():
            raise FreshlineError(f"The command's folder {folder} does not exist.")
        is_path = Path(name).name != name
        if not is_path and (found := shutil.which(name, path=self._variables.get("PATH"))):
            return Path(found).absolute()
        # As in cmd.exe, tidy is tidy.cmd, even beside a script named tidy for other systems.
        endings = os.environ.get("PATHEXT", ".EXE;.BAT;.CMD").split(";") if _ON_WINDOWS else []
        for start in (folder, self.context.config.folder):
            for ending in (*endings, ""):
                path = start / Path(name + ending.lower()).expanduser()
                if path.is_file():
                    return path
        raise FreshlineError(
            f"The program '{name}' is not {'' if is_path else 'on the PATH or '}in {folder}.",
            remedy="A command is a list of the program and its arguments: [python, tidy.py]",
        )

    def _start(self, sink: IO[bytes], mark: int) -> subprocess.Popen[bytes]:
        context = self.context
        arguments, variables = launch(self._program(), self._words[1:], _ON_WINDOWS)
        variables |= {
            _MARK: str(mark),
            "FRESHLINE_RUN": context.run,
            "FRESHLINE_ACTION": context.name,
            "FRESHLINE_CHANGE": context.change,
            "FRESHLINE_CHANGED_TABLES": json.dumps(sorted(context.changed_tables)),
        }
        identity = Identity.of(context.job.run_as if context.job else None)
        # Where its output is not a terminal, Python would fail on what the code page lacks.
        defaults = {"PYTHONIOENCODING": "utf-8:surrogateescape"}
        try:
            return subprocess.Popen(
                arguments,
                cwd=self._folder,
                env={**defaults, **identity.environment, **variables, **self._variables},
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=sink,
                **OWN_GROUP,
                **identity.switch,
            )
        except (OSError, ValueError) as error:
            # Windows leaves the place for the program's name unfilled.
            cause = str(getattr(error, "strerror", error)).replace("%1", self._words[0])
            raise FreshlineError(
                f"{self._words[0]} cannot be started as the user {identity.name}: {cause}.",
                remedy="If it is a script, name its interpreter first: [python, tidy.py]"
                if _ON_WINDOWS
                else "Make it executable, or name its interpreter first: [sh, tidy.sh]",
            ) from None


def end_leftover(memory: Memory) -> str | None:
    """End the command of a run that was killed, and say so. Call it under the action's lock."""
    if not (left := memory.get(_RUNNING)):
        return None
    first = left.get("pid"), left.get("start")
    found, alive = end_marked(_MARK, str(left["mark"]), *first, _GRACE_SECONDS)
    if alive:
        raise FreshlineError(
            "The command of an interrupted run is still running and cannot be ended, "
            "so it was not started again.",
            remedy=f"End process {', '.join(map(str, alive))}, or wait for it, and run again.",
        )
    memory.put(_RUNNING, None)
    return "Ended the command that an interrupted run had left running." if found else None


def launch(
    program: Path, arguments: Sequence[str], on_windows: bool
) -> tuple[list[str] | str, dict[str, str]]:
    """What to hand to the system so that each argument stays text, and variables to set."""
    suffix = program.suffix.lower()
    if suffix == ".ps1":
        shell = shutil.which("pwsh") or "powershell"
        switches = ["-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File"]
        return [shell, *switches, str(program), *arguments], {}
    if not on_windows or suffix not in BATCH_SUFFIXES:
        return [str(program), *arguments], {}
    if any(re.search(r'["\r\n]', argument) for argument in arguments):
        raise FreshlineError(
            "A batch file cannot be given an argument with a double quote or a line break.",
            remedy="Pass that value under env instead.",
        )
    # cmd.exe expands variables once and inside the quotes, so % & | < > ^ in them stay text.
    words, variables = [], {}
    for place, word in enumerate([str(program), *arguments]):
        if re.fullmatch(r"[\w./:\\-]*", word):
            words.append(word or '""')
        else:
            words.append(f'"%FRESHLINE_WORD_{place}%"')
            variables[f"FRESHLINE_WORD_{place}"] = before_a_quote(word)
    shell = os.environ.get("COMSPEC", "cmd.exe")
    return f'"{shell}" /d /v:off /s /c "{" ".join(words)}"', variables
