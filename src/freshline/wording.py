"""Numbers, times and sizes as messages spell them."""

from collections.abc import Iterable


def count(number: int, noun: str = "row") -> str:
    """'1 row', '1,200 rows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """'0.4 s', '12 min', '3 h', '380 days'."""
    if seconds < 10:
        return f"{round(seconds, 1):g} s"
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    if seconds < 172_800:
        return f"{seconds / 3600:.0f} h"
    return f"{seconds / 86_400:,.0f} days"


def size(byte_count: float) -> str:
    """'512 B', '9.4 GB', in powers of 1,024 as the databases count."""
    for unit in ("B", "KB", "MB", "GB"):
        if byte_count < 1024:
            return f"{round(byte_count, 1):g} {unit}"
        byte_count /= 1024
    return f"{round(byte_count, 1):g} TB"


def listing(names: Iterable[str]) -> str:
    """'a', 'a and b', 'a, b and c'."""
    *rest, last = list(names) or [""]
    return f"{', '.join(rest)} and {last}" if rest else last
