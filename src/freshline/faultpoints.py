"""Named points at which crash tests kill the real process."""

import os

KILLED = 137


def fault_point(name: str) -> None:
    """Die without any clean-up if FRESHLINE_DIE_AT names this point."""
    if os.environ.get("FRESHLINE_DIE_AT") == name:
        os._exit(KILLED)
