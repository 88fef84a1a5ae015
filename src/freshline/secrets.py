"""The secrets that this process knows, so that any text can be cleared of them on its way out."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from urllib.parse import quote, quote_plus, unquote

MASK = "***"
# A shorter secret is masked only as a whole word, or "a" would riddle every message.
_SHORT = 6
_SECRET_NAME = re.compile(
    r"PASS|.PWD|SECRET|TOKEN|CREDENTIAL|HOOK|AUTHORIZATION|COOKIE|KEY$|(^|_)(PW|PAT)$", re.I
)
_PASSWORD_WITHIN = re.compile(r"://[^:/\s]*:([^/\s]+)@|\b(?:password|pwd)=([^;&\s]+)", re.I)

_Patterns = dict[str, re.Pattern[str]]
_patterns: _Patterns = {}


def is_secret_name(name: str) -> bool:
    """Whether a variable's or a header's name says that its value is a secret."""
    return bool(_SECRET_NAME.search(name))


def remember_if_secret(name: str, value: str) -> None:
    """For a value written out in the configuration. A short one is a switch, as in BYPASS=1."""
    for secret in _secrets_in(name, value):
        remember(secret)


def remember(secret: str) -> None:
    """Mask `secret` from now on, raw, escaped or URL-encoded."""
    _patterns.update(_spellings(secret))


def known() -> list[str]:
    """What is masked, for a child process to `remember`."""
    return list(_patterns)


def redact(text: str) -> str:
    """`text` with every known secret masked."""
    return _masked(text, _patterns)


def redactor(environment: Mapping[str, str]) -> Callable[[str], str]:
    """`redact` for the output of a program, which also has the secrets that it inherits."""
    patterns = dict(_patterns)
    for name, value in environment.items():
        # Such as OLDPWD and PGPASSFILE, which only name a place.
        if not (os.path.isabs(value) and os.path.exists(value)):  # noqa: PTH110, PTH117
            for secret in _secrets_in(name, value):
                patterns |= _spellings(secret)
    return lambda text: _masked(text, patterns)


def _secrets_in(name: str, value: str) -> Iterator[str]:
    """The value if its name says so, and any password in a URL or a connection string."""
    if is_secret_name(name) and len(value) >= _SHORT:
        yield value
    for in_login, as_option in _PASSWORD_WITHIN.findall(value):
        yield from (in_login or as_option, unquote(in_login or as_option))


def _spellings(secret: str) -> _Patterns:
    escaped = (repr(secret)[1:-1], json.dumps(secret)[1:-1])
    raw = secret.encode(errors="surrogateescape")
    encoded = (quote(raw, safe=""), quote(raw), quote_plus(raw))
    # A program's output is logged a line at a time.
    lines = (line.strip() for line in secret.splitlines() if len(line.strip()) >= _SHORT)
    patterns = {}
    for spelling in filter(str.strip, (secret, *escaped, *encoded, *lines)):
        pattern = re.escape(spelling)
        whole_word = rf"(?<!\w){pattern}(?!\w)"
        patterns[spelling] = re.compile(whole_word if len(spelling) < _SHORT else pattern)
    return patterns


def _masked(text: str, patterns: _Patterns) -> str:
    # Longest first, so that a secret that contains another is masked whole.
    for spelling in sorted(patterns, key=len, reverse=True):
        if spelling in text:
            text = patterns[spelling].sub(MASK, text)
    return text
