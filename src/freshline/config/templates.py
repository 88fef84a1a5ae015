"""Text with placeholders such as `{date}` or `{date:%d %B}`."""

import re
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator

from freshline.errors import suggest

_PLACEHOLDER = re.compile(r"(\{\{|\}\})|\{(\w+)(?::([^{}]+))?\}")
_TIME_FORMATS = {"date": "%Y-%m-%d", "time": "%H:%M"}
_NAMES = (*_TIME_FORMATS, "group")
_DIRECTIVE = re.compile(r"%([-#]?)(.?)")
# Those that Windows has too.
_LETTERS = frozenset("aAbBcCdDeFfgGhHIjmMpRrSTuUVwWxXyYzZ%")


def check_placeholders(template: str) -> str:
    for _, name, time_format in _PLACEHOLDER.findall(template):
        for directive in _DIRECTIVE.finditer(time_format):
            if directive[2] not in _LETTERS:
                raise ValueError(
                    f"{directive[0]} is not a part of a time on every system. "
                    "Write a format such as %A %-d %B %Y, %H:%M."
                )
        if name and name not in _NAMES:
            raise ValueError(
                f"There is no placeholder {{{name}}}.{suggest(name, _NAMES)} "
                "To keep a brace as it is, double it."
            )
    return template


def fill(template: str, now: datetime, group: str = "") -> str:
    def value(match: re.Match[str]) -> str:
        brace, name, time_format = match.groups()
        if brace:
            return brace[0]
        if name == "group":
            return group
        return _DIRECTIVE.sub(part_of_time, time_format or _TIME_FORMATS[name])

    def part_of_time(directive: re.Match[str]) -> str:
        # One at a time, since Windows refuses %-d, and text outside its code page.
        text = now.strftime(f"%{directive[2]}")
        return re.sub(r"^[0 ]+(?=\d)", "", text) if directive[1] else text

    return _PLACEHOLDER.sub(value, template)


Template = Annotated[str, AfterValidator(check_placeholders)]
