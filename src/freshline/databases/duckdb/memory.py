"""How much memory DuckDB may use for one file. Left alone, it caches every block that it meets."""

import threading
from collections.abc import Callable

# The first that has not been outgrown applies. After the last there is no limit.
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
        self._outgrown_before: dict[object, int] = {}
        self._lifted_for: set[object] = set()

    def enter(self, session: object) -> None:
        with self._lock:
            self._outgrown_before[session] = self._outgrown

    def leave(self, session: object) -> None:
        with self._lock:
            self._outgrown_before.pop(session, None)
            self._lifted_for.discard(session)

    def impose(self, run: Callable[[str], object]) -> None:
        with self._lock:
            if self._outgrown == len(_LIMITS):
                run(_LIFT)
            elif not self._lifted_for:
                run(
                    f"set memory_limit = '{_LIMITS[self._outgrown]}';"
                    f"set threads = least(current_setting('threads'), {_MOST_THREADS})"
                )

    def lift(self, session: object, run: Callable[[str], object]) -> None:
        """Until the session leaves."""
        with self._lock:
            self._lifted_for.add(session)
            run(_LIFT)

    def raise_for(self, session: object) -> bool:
        """After the session ran out of memory: whether the next one will have more."""
        with self._lock:
            needed = self._outgrown_before[session] + 1
            if session in self._lifted_for or needed > len(_LIMITS):
                return False
            self._outgrown = max(self._outgrown, needed)
            return True
