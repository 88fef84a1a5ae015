"""Values that can be read in two ways: deciding by the evidence, or stopping to ask."""

import itertools
from collections.abc import Iterable, Mapping, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from freshline.columns import NUMBERS, Kind
from freshline.errors import FreshlineError
from freshline.source.files.dates import DurationParser
from freshline.source.files.parsers import Parser, Stats, matches
from freshline.source.files.profile import Example, Profile

Evidence = frozenset[str]
"""Settings that some column can only be read with, such as 'date_order: dmy'."""
Readings = Sequence[tuple[Profile, Parser]]
"""One column in each file, with the parser that was chosen for it."""


def proved(profiles: Iterable[Profile]) -> Evidence:
    sole = [(p, p.alternatives[0]) for p in profiles if len(p.alternatives) == 1]
    return frozenset(
        parser.setting
        for profile, parser in sole
        if not _are_codes(profile, parser) and not _doubtful_value(profile, parser)
    )


def choose(
    profile: Profile,
    in_file: Evidence,
    in_all: Evidence,
    earlier: Evidence,
    among_commas: Evidence | None,
) -> Parser:
    """Where the alternatives read a value differently, the nearest evidence decides.

    For a comma-separated file, `among_commas` is what such files have proved.
    """
    alternatives = profile.alternatives
    pair = next((p for p in itertools.combinations(alternatives, 2) if p in profile.conflicts), ())
    if not pair:
        return alternatives[0]
    example, readings = profile.conflicts[pair]
    # Where commas separate the fields, 1.234 is what it is in any clean CSV file.
    if pair[0].noun == "numbers" and among_commas is not None and "," not in example.value:
        in_file |= {"decimal_mark: point"} | among_commas
    setting = pair[0].setting.partition(":")[0]
    votes = next(filter(None, (_about(setting, e) for e in (in_file, in_all, earlier))), None)
    for parser in alternatives:
        if votes == _about(setting, [parser.setting]):
            return parser
    raise FreshlineError(
        f"{example} can be {readings}, and no other value settles which.",
        remedy=f"Set {pair[0].setting} for the first or {pair[1].setting} for the second. "
        f"To keep the column as it is written, set columns: {{{profile.name}: text}}",
    )


def _about(setting: str, evidence: Iterable[str]) -> set[str]:
    prefix = f"{setting}: "
    return {line.removeprefix(prefix) for line in evidence if line.startswith(prefix)}


def remember(hints: dict[str, str], setting: str, evidence: Evidence) -> str | None:
    """Note in `hints` what these files have proved. Returns a warning if that is a change."""
    before, choices = hints.get(setting, "").rstrip("?"), _about(setting, evidence)
    if not choices:
        return None
    now = " and ".join(sorted(choices))
    is_change = before not in ("", now)
    # After a change, the question mark keeps the hint from deciding until it is proved again.
    hints[setting] = f"{now}?" if is_change else now
    warning = (
        f"The values now show {setting}: {now}, where earlier ones showed {before}. "
        "Each file is read as it shows. Check that the change is intended."
    )
    return warning if is_change else None


def remember_currency(hints: dict[str, str], profile: Profile, currency: str) -> None:
    """The sign is not loaded, so amounts in another currency would pass for the same."""
    key = f"currency of {profile.name}"
    if hints.get(key, currency) != currency and not profile.declared:
        raise FreshlineError(
            f"Column {profile.name} is in {currency}, and earlier files had {hints[key]}.",
            remedy=f"To keep the signs, set columns: {{{profile.name}: text}}. "
            "To load the amounts without them, give it a type of number there.",
        )
    hints[key] = currency


def remembered(hints: Mapping[str, str]) -> Evidence:
    return frozenset(f"{setting}: {choice}" for setting, choice in hints.items())


def stays_text(readings: Readings, stats: Stats, is_key: bool) -> bool:
    """Whether the values of a new column only happen to be readable, as an IP address is."""
    if is_key and stats.kind in NUMBERS and stats.scale_varies:
        # As numbers, the keys 1.1 and 1.10 would be one.
        return any(p.has_text_cells and not p.expected for p, _ in readings)
    return all(_are_codes(*reading) for reading in readings)


def refuse_doubts(readings: Readings, is_key: bool) -> None:
    """Stop if a column may hold codes that its type would change, or years of either century."""
    doubtful = [_doubtful_value(*reading) for reading in readings]
    merging = (_merging_value(*reading, is_key) for reading in readings)
    if example := doubtful[0] if all(doubtful) else next(filter(None, merging), None):
        parser = readings[0][1]
        typed = f"columns: {{{example.column}: 'decimal(18,2)'}} or another type of number"
        raise FreshlineError(
            f"{example} may be a code, a version or a list, and the file does not show which.",
            remedy=f"To keep the column as it is written, set columns: {{{example.column}: text}}. "
            f"For {parser.noun}, set {typed if parser.noun == 'numbers' else parser.setting}",
        )
    for profile, parser in readings:
        if day := profile.stats[parser].vague_year:
            raise FreshlineError(
                f"{profile.find(pc.starts_with, day)} has a year of this century or the last.",
                remedy="Set earliest_year to the first year that the file can mean, such as 1930.",
            )


def _are_codes(profile: Profile, parser: Parser) -> bool:
    if isinstance(parser, DurationParser):
        return not (profile.has_durations or profile.expected)
    return _has_only(profile, parser, parser.codes)


def _doubtful_value(profile: Profile, parser: Parser) -> Example | None:
    """A value such as 10.11.12, in a new column where nothing shows that it is not a code."""
    if parser.doubtful and _has_only(profile, parser, f"{parser.doubtful}|{parser.neutral}"):
        return profile.find(matches, parser.doubtful)
    return None


def _has_only(profile: Profile, parser: Parser, pattern: str) -> bool:
    if profile.expected or not pattern or parser not in profile.rewritten:
        return False
    return not profile.find(_differs, pattern)


def _merging_value(profile: Profile, parser: Parser, is_key: bool) -> Example | None:
    """A value such as 1.10 that may be a code, and as a number would equal another."""
    stats, known = profile.stats[parser], profile.known
    if stats.kind not in NUMBERS or profile.declared or not profile.has_text_cells:
        return None
    point = "." if parser.reads_points else ","
    if is_key and known and known.kind in (Kind.INTEGER, Kind.DECIMAL):
        # Keys cannot collide, even with those loaded before, while all have the same places.
        # Whole numbers gain or lose a .0 with the program that saves them.
        if not stats.scale_varies and (stats.scale == known.scale or not stats.used_scale):
            return None
        usual = rf".*[{point}]\d{{{known.scale}}}\D*" if known.scale else f"[^{point}]*"
        return profile.find(_differs, usual)
    if not (stats.scale_varies and stats.scale == 2):
        return None
    # Elsewhere 2.5 and 2.50 are one amount. But numbered items pass 1.1 on their way to 1.10, as
    # the months or weeks of a year do.
    if stats.whole > 2 and profile.find(_differs, rf"(19|20)\d\d[{point}]\d\d?"):
        return None
    tens = (text.filter(matches(text, rf"\d+[{point}][12]0")) for text in profile.texts())
    ones = {value[:-1] for found in tens for value in pc.unique(found).to_pylist()}
    return profile.find(pc.is_in, pa.array(ones)) if ones else None


def _differs(text: pa.Array, pattern: str) -> pa.Array:
    return pc.invert(matches(text, pattern))
