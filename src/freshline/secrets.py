"""The secrets that this process knows, so that any text can be cleared of them on its way out."""

import re
from urllib.parse import quote, quote_plus

MASK = "***"
# A shorter secret is masked only as a whole word, or "a" would riddle every message.
_SHORT = 6

_patterns: dict[str, re.Pattern[str]] = {}


def remember(secret: str) -> None:
    """Mask `secret` from now on, raw, escaped or URL-encoded."""
    for spelling in (secret, repr(secret)[1:-1], quote(secret, safe=""), quote_plus(secret)):
        if spelling.strip() and spelling not in _patterns:
            pattern = re.escape(spelling)
            whole_word = rf"(?<!\w){pattern}(?!\w)"
            _patterns[spelling] = re.compile(whole_word if len(spelling) < _SHORT else pattern)


def redact(text: str) -> str:
    """`text` with every known secret masked."""
    # Longest first, so that a secret that contains another is masked whole.
    for spelling in sorted(_patterns, key=len, reverse=True):
        if spelling in text:
            text = _patterns[spelling].sub(MASK, text)
    return text
