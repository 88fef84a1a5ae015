"""A worker's child processes. One is kept ready, since starting takes longer than a small run."""

from __future__ import annotations

import contextlib
import pickle
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator

from freshline import processes, secrets
from freshline.config import Config
from freshline.runs.request import RunRequest
from freshline.schedule.child import SECONDS_TO_LEAVE, Assignment

_START = (
    "from freshline import processes; processes.disable_pydantic_plugins(); "
    "from freshline.schedule.child import main; main()"
)
# A child that has done real work is replaced, which gives its memory back.
_BUSY_SECONDS = 60
_IDLE_SECONDS = 30


class Child:
    def __init__(self, config: Config) -> None:
        urls = (config.warehouse.url, *(source.url for source in config.sources.values()))
        warm = sorted({f"freshline.databases.{url.engine}" for url in urls})
        warm += ["freshline.load.loader", "filelock" if config.state.is_file else "psycopg"]
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _START, *warm],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=processes.inherited(),
        )
        self.pid = self._process.pid
        self.busy_seconds = 0.0
        self.idle_since = time.monotonic()
        self.dismissed_at: float | None = None
        self._config: Config | None = None
        self._reports: queue.SimpleQueue[tuple[str, str | None]] = queue.SimpleQueue()
        # Writing blocks while the child is starting or frozen, so it has a thread too.
        self._assignments: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        for target in (self._read, self._write):
            threading.Thread(target=target, name="child", daemon=True).start()

    @property
    def is_usable(self) -> bool:
        return self.dismissed_at is None and self._process.poll() is None

    def assign(self, config: Config, request: RunRequest) -> None:
        changed = None if config is self._config else config
        self._config = config
        self._assignments.put(pickle.dumps(Assignment(request, changed, secrets.known())))

    def report(self, seconds: float) -> tuple[str, str | None]:
        """`started` or `finished` and a step, `ended` and any error, `died` and how, or `quiet`."""
        try:
            return self._reports.get(timeout=seconds)
        except queue.Empty:
            return "quiet", None

    def dismiss(self) -> None:
        """Have it drop any run unrecorded, for another to resume, and exit."""
        self.dismissed_at = self.dismissed_at or time.monotonic()
        self._assignments.put(b"")

    def end(self) -> None:
        """Return once the process has gone, by force if need be."""
        self.dismiss()
        try:
            self._process.wait(SECONDS_TO_LEAVE + 0.5)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _write(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError), self._process.stdin as assignments:
            while assignment := self._assignments.get():
                assignments.write(assignment)
                assignments.flush()

    def _read(self) -> None:
        assert self._process.stdout
        ends = (EOFError, OSError, pickle.UnpicklingError)
        with contextlib.suppress(*ends), self._process.stdout as reports:
            while True:
                self._reports.put(pickle.load(reports))
        status = self._process.wait()
        how = f"signal {-status}" if status < 0 else f"exit status {status}"
        hint = ", as happens when memory runs out" if status in (-9, 137) else ""
        self._reports.put(("died", f"Its process ended with {how}{hint}."))


class ChildPool:
    """At most `workers.concurrency` are busy. DBOS limits each label's queue, but not their sum."""

    def __init__(self, config: Callable[[], Config]) -> None:
        self._config = config
        self._changed = threading.Condition()
        self._idle: list[Child] = []
        self._busy: set[Child] = set()
        self._closed = False

    @contextlib.contextmanager
    def acquire(self) -> Iterator[Child]:
        with self._changed:
            while len(self._busy) >= self._config().workers.concurrency:
                self._changed.wait(1)
            self._idle = [child for child in self._idle if child.is_usable]
            # The one used last has the most loaded.
            child = self._idle.pop() if self._idle else Child(self._config())
            self._busy.add(child)
            if self._closed:
                child.dismiss()
        began = time.monotonic()
        try:
            yield child
        except BaseException:
            child.dismiss()
            raise
        finally:
            child.idle_since = time.monotonic()
            child.busy_seconds += child.idle_since - began
            is_spent = child.busy_seconds > _BUSY_SECONDS or not child.is_usable
            if is_spent:
                child.end()
            with self._changed:
                self._busy.remove(child)
                self._idle += [] if is_spent else [child]
                self._changed.notify()

    def keep_one_ready(self) -> None:
        """Keep one child ready, and let the others go once a rush is over."""
        with self._changed:
            self._idle = [child for child in self._idle if child.is_usable]
            for child in self._idle[:-1]:
                if time.monotonic() - child.idle_since > _IDLE_SECONDS:
                    child.dismiss()
            has_room = len(self._busy) < self._config().workers.concurrency
            if has_room and not (self._idle or self._closed):
                self._idle.append(Child(self._config()))

    def abandon_runs(self, *, for_good: bool = False) -> None:
        with self._changed:
            self._closed |= for_good
            for child in self._busy:
                child.dismiss()

    def close(self) -> None:
        self.abandon_runs(for_good=True)
        with self._changed:
            children = [*self._idle, *self._busy]
        for child in children:
            child.dismiss()
        for child in children:
            child.end()
