"""The secrets that this process knows, so that any text can be cleared of them on its way out."""

import json
import re
from urllib.parse import quote, quote_plus

MASK = "***"
# A shorter secret is masked only as a whole word, or "a" would riddle every message.
_SHORT = 6
_SECRET_NAME = re.compile(
    r"PASS|.PWD|SECRET|TOKEN|CREDENTIAL|HOOK|AUTHORIZATION|COOKIE|KEY$|(^|_)(PW|PAT)$", re.I
)

_patterns: dict[str, re.Pattern[str]] = {}


def is_secret_name(name: str) -> bool:
    """Whether a variable's or a header's name says that its value is a secret."""
    return bool(_SECRET_NAME.search(name))


def remember_if_secret(name: str, value: str) -> None:
    """For a value written out in the configuration. A short one is a switch, as in BYPASS=1."""
    if is_secret_name(name) and len(value) >= _SHORT:
        remember(value)


def remember(secret: str) -> None:
    """Mask `secret` from now on, raw, escaped or URL-encoded."""
    escaped = (repr(secret)[1:-1], json.dumps(secret)[1:-1])
    raw = secret.encode(errors="surrogateescape")
    encoded = (quote(raw, safe=""), quote(raw), quote_plus(raw))
    # A program's output is logged a line at a time.
    lines = (line.strip() for line in secret.splitlines() if len(line.strip()) >= _SHORT)
    for spelling in (secret, *escaped, *encoded, *lines):
        if spelling.strip() and spelling not in _patterns:
            pattern = re.escape(spelling)
            whole_word = rf"(?<!\w){pattern}(?!\w)"
            _patterns[spelling] = re.compile(whole_word if len(spelling) < _SHORT else pattern)


def known() -> list[str]:
    """What is masked, for a child process to `remember`."""
    return list(_patterns)


def redact(text: str) -> str:
    """`text` with every known secret masked."""
    # Longest first, so that a secret that contains another is masked whole.
    for spelling in sorted(_patterns, key=len, reverse=True):
        if spelling in text:
            text = _patterns[spelling].sub(MASK, text)
    return text
