"""Text with placeholders such as `{date}`, `{date:%d %B}` or `{total:,.0f}`."""

import re
from collections.abc import Callable, Collection
from datetime import date, datetime, time
from typing import Annotated

from pydantic import AfterValidator

from freshline.errors import suggest

_PLACEHOLDER = re.compile(r"(\{\{|\}\})|\{(\w+)(?::([^{}]+))?\}")
_TIME_FORMATS = {"date": "%Y-%m-%d", "time": "%H:%M"}
BUILT_IN = (*_TIME_FORMATS, "group")
_DIRECTIVE = re.compile(r"%([-#]?)(.?)")
# Those that Windows has too.
_LETTERS = frozenset("aAbBcCdDeFfgGhHIjmMpRrSTuUVwWxXyYzZ%")
# Python's formats of numbers and text, with a limit on width and places.
_PYTHON_FORMAT = re.compile(r"(.?[<>=^])?[-+ ]?z?#?\d{0,3}[,_]?(\.\d{1,2})?[deEfFgGs%]?")
_WITH_UNIT = re.compile(r"([^{}]*)\{(?::([^{}]*))?\}([^{}]*)")


def check_placeholders(template: str, values: Collection[str] = ()) -> str:
    for _, name, spec in _PLACEHOLDER.findall(template):
        if name in values:
            check_value_format(spec)
        elif name and name not in BUILT_IN:
            raise ValueError(
                f"There is no placeholder {{{name}}}.{suggest(name, [*BUILT_IN, *values])} "
                "To keep a brace as it is, double it."
            )
        else:
            check_time_format(spec)
    return template


def check_time_format(spec: str) -> None:
    for directive in _DIRECTIVE.finditer(spec):
        if directive[2] not in _LETTERS:
            raise ValueError(
                f"{directive[0]} is not a part of a time on every system. "
                "Write a format such as %A %-d %B %Y, %H:%M."
            )


def split_format(text: str) -> tuple[str, str, str]:
    """What stands before a value, its format and what follows, as in `${:,.0f}` or just `,.0f`."""
    match = _WITH_UNIT.fullmatch(text)
    return (match[1], match[2] or "", match[3]) if match else ("", text, "")


def check_value_format(text: str) -> str:
    spec = split_format(text)[1]
    if not _PYTHON_FORMAT.fullmatch(spec):
        if not re.search("%.", spec):
            raise ValueError(f"'{spec}' is not a format. Write one such as ,.0f or .1% or %d %B.")
        check_time_format(spec)
    return text


def format_time(moment: date | time, spec: str) -> str:
    def part(directive: re.Match[str]) -> str:
        # One at a time, since Windows refuses %-d, and text outside its code page.
        text = moment.strftime(f"%{directive[2]}")
        return re.sub(r"^[0 ]+(?=\d)", "", text) if directive[1] else text

    return _DIRECTIVE.sub(part, spec)


def fill(
    template: str, now: datetime, group: str = "", spell: Callable[[str, str], str] | None = None
) -> str:
    """`spell` gives the text of any other placeholder, from its name and format."""

    def value(match: re.Match[str]) -> str:
        brace, name, spec = match.groups()
        if brace:
            return brace[0]
        if name == "group":
            return group
        if spell and name not in BUILT_IN:
            return spell(name, spec or "")
        return format_time(now, spec or _TIME_FORMATS[name])

    return _PLACEHOLDER.sub(value, template)


Template = Annotated[str, AfterValidator(check_placeholders)]
