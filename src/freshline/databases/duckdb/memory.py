"""How much memory DuckDB may use for one file. Left alone, it caches every block that it writes."""

import threading
from collections.abc import Callable

# Each load starts on the first that has not been outgrown. After the last there is no limit.
_LIMITS = ("128MB", "256MB", "1GB")
# Each thread holds a row group of its own, partly outside the limit.
_MOST_THREADS = 4
_LIFT = "reset memory_limit; reset threads"


class MemoryLimit:
    """The settings hold for all of a file's sessions, whichever of them runs the SQL."""

    def __init__(self) -> None:
        # Imposing a limit can itself run out of memory.
        self._lock = threading.RLock()
        self._outgrown = 0
        self._lifted_for: set[object] = set()
        self._imposed_on: dict[object, int] = {}

    def impose(self, session: object, run: Callable[[str], object]) -> None:
        with self._lock:
            if self._outgrown == len(_LIMITS):
                run(_LIFT)
                return
            self._imposed_on[session] = self._outgrown
            if not self._lifted_for:
                run(
                    f"set memory_limit = '{_LIMITS[self._outgrown]}';"
                    f"set threads = least(current_setting('threads'), {_MOST_THREADS})"
                )

    def lift(self, session: object, run: Callable[[str], object]) -> None:
        """Until the session is forgotten."""
        with self._lock:
            self._imposed_on.pop(session, None)
            self._lifted_for.add(session)
            run(_LIFT)

    def raise_for(self, session: object) -> bool:
        """After the session ran out of memory: whether the next one will have more."""
        with self._lock:
            if session not in self._imposed_on:
                return False
            self._outgrown = max(self._outgrown, self._imposed_on[session] + 1)
            return True

    def forget(self, session: object) -> None:
        with self._lock:
            self._imposed_on.pop(session, None)
            self._lifted_for.discard(session)
