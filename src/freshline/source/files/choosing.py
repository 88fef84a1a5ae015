"""Choosing among the spellings that a column's values leave open, or stopping to ask."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from freshline.errors import FreshlineError
from freshline.source.files.grid import shown
from freshline.source.files.spelling import Spelling
from freshline.source.files.survey import Disagreement, Survey
from freshline.wording import listing

_POINT = "decimal_mark: point"


@dataclass(frozen=True)
class Evidence:
    """The settings that other columns have proved, in the same file and in all of them."""

    in_file: frozenset[str]
    in_all_files: frozenset[str]
    comma_separated: bool


def candidates(survey: Survey) -> list[Spelling]:
    """The rival spellings that all the values are in."""
    alive = [spelling for spelling, need in survey.needs.items() if need]
    return [spelling for spelling in alive if spelling.noun == alive[0].noun]


def proved(surveys: Iterable[Survey]) -> frozenset[str]:
    """The settings under which alone some column can be read."""
    found = (candidates(survey) for survey in surveys)
    return frozenset(rivals[0].setting for rivals in found if len(rivals) == 1)


def choose(survey: Survey, evidence: Evidence, label: str, name: str) -> Spelling:
    rivals = candidates(survey)
    disputes = [
        (pair, found) for pair, found in survey.disagreements.items() if set(pair) <= set(rivals)
    ]
    chosen = _settle(rivals, disputes[0][1], evidence) if disputes else rivals[0]
    if chosen is None:
        pair, found = disputes[0]
        raise FreshlineError(
            f"{label}, {found.place}: {shown(found.value)} in column {name} can be "
            f"{found.readings[0]} or {found.readings[1]}, and no other value settles which.",
            remedy=f"Set {pair[0].setting} for the first or {pair[1].setting} for the second. "
            f"To keep the column as it is written, set columns: {{{name}: text}}",
        )
    need = survey.needs[chosen]
    if need and need.vague_year:
        raise FreshlineError(
            f"{label}: the year of {shown(need.vague_year)} in column {name} can be in this "
            "century or the last.",
            remedy="Set earliest_year to the first year that the file can mean, such as 1930.",
        )
    return chosen


def _settle(rivals: Sequence[Spelling], found: Disagreement, evidence: Evidence) -> Spelling | None:
    family = rivals[0].setting.partition(":")[0]
    in_file = set(evidence.in_file)
    # Where commas separate the fields, 1.234 is what it is in any clean CSV file.
    if evidence.comma_separated and "," not in found.value:
        in_file.add(_POINT)
    for settings in (in_file, evidence.in_all_files):
        if votes := {setting for setting in settings if setting.startswith(family)}:
            return next((rival for rival in rivals if {rival.setting} == votes), None)
    return None


def matters(survey: Survey, chosen: Spelling) -> bool:
    """Whether the column would have been read otherwise, or not at all, in another spelling."""
    contested = len(candidates(survey)) == 1 or bool(survey.disagreements)
    return contested and bool(chosen.description) and survey.is_rewritten(chosen)


def describe(chosen: dict[str, Spelling]) -> list[str]:
    """'numbers with a decimal comma in price and tax', for each spelling in use."""
    names: dict[str, list[str]] = {}
    for name, spelling in chosen.items():
        names.setdefault(spelling.description, []).append(name)
    return [f"{description} in {listing(columns)}" for description, columns in names.items()]
