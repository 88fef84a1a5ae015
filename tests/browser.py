"""The machine's Chromium, kept from calling home."""

import contextlib
import shutil

from playwright.sync_api import sync_playwright

from tests.support import missing

QUIET = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
)


@contextlib.contextmanager
def chromium():
    program = shutil.which("chromium") or missing("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)
