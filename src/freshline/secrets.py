"""The secrets that this process knows, so that any text can be cleared of them on its way out.

A secret may spell a name, as when `sales` is both a password and a table. Masking the name would
spoil messages and tell the reader the password. So such a secret is masked only where the text
around it shows that it stands as a password.
"""

import base64
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple
from urllib.parse import quote, quote_plus, unquote

MASK = "***"
# A shorter secret is masked only as a whole word, or "a" would riddle every message.
_SHORT = 6
# A longer secret is never taken for a name: some services use a token as the user name too.
_LONG = 24
_SECRET_NAME = re.compile(
    r"PASS|.PWD|SECRET|TOKEN|CREDENTIAL|HOOK|AUTHORIZATION|COOKIE|(KEY|AUTH)$|(^|_)(PW|PAT)$", re.I
)
_PASSWORD_WITHIN = re.compile(r"://[^:/\s]*:([^/\s]+)@|\b(?:password|pwd)=([^;&\s]+)", re.I)
_BEFORE_A_PASSWORD = (
    r"""(?i:(?:pass(?:word|wd)?|pwd?|secret|token)\\?["']?\s*[=:]\s*\\?["']?"""
    r"""|(?:password|identified by)\s+["']|--password\s+|bearer\s+)"""
)
_BASE64 = "[A-Za-z0-9+/]"
# Fewer letters of base64 would turn up by chance.
_SHORT_BASE64 = 4
# The words of the commands that remedies give.
_OWN_WORDS = "freshline run log task worker resume accept force full from to with-needs password"

_Patterns = dict[str, re.Pattern[str]]
_patterns: _Patterns = {}
_names: set[str] = set()


class Known(NamedTuple):
    patterns: _Patterns
    names: set[str]


def is_secret_name(name: str) -> bool:
    """Whether a variable's or a header's name says that its value is a secret."""
    return bool(_SECRET_NAME.search(name))


def is_secret_parameter(name: str) -> bool:
    """The same for a call's parameter, where a `project_key` says which rows are meant."""
    if name.lower().endswith("key"):
        return bool(re.fullmatch(r"(.*(api|app|access|auth|secret|private).?)?key", name, re.I))
    return is_secret_name(name) or name.lower() in ("sig", "signature")


def remember_parameters(parameters: Mapping[str, object]) -> None:
    for name, value in parameters.items():
        if is_secret_parameter(name) and len(str(value)) >= _SHORT:
            remember(str(value))


def remember_if_secret(name: str, value: str) -> None:
    """For a value written out in the configuration. A short one is a switch, as in BYPASS=1."""
    for secret in _secrets_in(name, value):
        remember(secret)


def remember(secret: str) -> None:
    """Mask `secret` from now on, raw, escaped, URL-encoded or in base64."""
    _patterns.update(_spellings(secret))


def remember_name(name: str) -> None:
    """Leave `name` readable from now on, even if a secret spells it or a part of it."""
    _names.add(name)


def known() -> Known:
    """What this process masks, for a child process to `adopt`."""
    return Known(dict(_patterns), set(_names))


def adopt(parents: Known) -> None:
    _patterns.update(parents.patterns)
    _names.update(parents.names)


def redact(text: str) -> str:
    """`text` with every known secret masked."""
    return _masked(text, _patterns)


def redactor(environment: Mapping[str, str]) -> Callable[[str], str]:
    """`redact` for a line that a program prints, which also has the secrets that it inherits."""
    patterns = dict(_patterns)
    for name, value in environment.items():
        # Such as OLDPWD and PGPASSFILE, which only name a place.
        if not (os.path.isabs(value) and os.path.exists(value)):  # noqa: PTH110, PTH117
            for secret in _secrets_in(name, value):
                patterns |= _spellings(secret)
    # Alone on its line, even a secret that spells a name is taken for `echo $PASSWORD`.
    return lambda line: MASK if line.strip() in patterns else _masked(line, patterns)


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
    for core in _in_base64(raw) if secret.strip() else ():
        patterns[core] = re.compile(rf"(?<!{_BASE64}){_BASE64}*{re.escape(core)}{_BASE64}*=*")
    return patterns


def _in_base64(secret: bytes) -> Iterator[str]:
    """The letters that stand for `secret` alone within an encoded login, as in SMTP or HTTP Basic.

    They depend on where it starts in a group of three bytes.
    """
    for offset in range(3):
        letters = base64.b64encode(bytes(offset) + secret).decode()
        core = letters[(0, 2, 3)[offset] : (offset + len(secret)) * 4 // 3]
        if len(core) >= _SHORT_BASE64:
            yield core


def _masked(text: str, patterns: _Patterns) -> str:
    # Longest first, so that a secret that contains another is masked whole.
    for spelling in sorted(patterns, key=len, reverse=True):
        if spelling not in text:
            continue
        if len(spelling) <= _LONG and patterns[spelling].search("\0".join((_OWN_WORDS, *_names))):
            text = _masked_as_password(text, spelling)
        else:
            text = patterns[spelling].sub(MASK, text)
    return text


def _masked_as_password(text: str, spelling: str) -> str:
    secret = re.escape(spelling)
    in_url = rf"(://[^:/\s]*:){secret}(?=@)"
    after_label = rf"({_BEFORE_A_PASSWORD}){secret}(?!\w)"
    return re.sub(f"{in_url}|{after_label}", rf"\1\2{MASK}", text)
