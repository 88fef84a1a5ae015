"""Helpers for tests of every part."""

import ctypes
import os
import sys
from pathlib import Path

import pytest

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
IS_WINE = sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version")

windows_only = pytest.mark.skipif(
    sys.platform != "win32", reason="`make test-windows` runs this under Wine"
)


def missing(reason):
    """Skip for want of a program, except where every program is required, as in CI."""
    if os.environ.get("FRESHLINE_TEST_REQUIRE_PROGRAMS"):
        pytest.fail(reason)
    pytest.skip(reason)


def shared_data(*parts):
    """A path in the public sample data beside the checkout; skips where that is absent."""
    path = SHARED_DATA.joinpath(*parts)
    if not path.exists():
        pytest.skip(f"the sample data {'/'.join(parts)} is not beside the checkout")
    return path


class Notes:
    """A reporter that keeps what it is told."""

    def __init__(self):
        self.lines = []
        self.warnings = []

    def log(self, text):
        self.lines.append(text)

    def warn(self, text):
        self.warnings.append(text)

    def progress(self, rows, of):
        pass
