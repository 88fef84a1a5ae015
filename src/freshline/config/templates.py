"""Text with placeholders such as `{date}` or `{date:%d %B}`."""

import re
from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator

from freshline.errors import suggest

_PLACEHOLDER = re.compile(r"(\{\{|\}\})|\{(\w+)(?::([^{}]+))?\}")
_TIME_FORMATS = {"date": "%Y-%m-%d", "time": "%H:%M"}
_NAMES = (*_TIME_FORMATS, "group")


def check_placeholders(template: str) -> str:
    for _, name, _ in _PLACEHOLDER.findall(template):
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
        return group if name == "group" else now.strftime(time_format or _TIME_FORMATS[name])

    return _PLACEHOLDER.sub(value, template)


Template = Annotated[str, AfterValidator(check_placeholders)]
