"""Row counts and durations that are far from a table's own history."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from freshline.runs.results import Outcome, StepResult
from freshline.wording import count, duration

HISTORY = 30
_LEAST_HISTORY = 10


@dataclass(frozen=True)
class Anomaly:
    run: str
    step: str
    measure: str
    """`rows_total`, `rows_added` or `seconds`: the field of `StepResult` that stands out."""
    value: float
    usual: tuple[float, float]
    message: str


@dataclass(frozen=True)
class _Measure:
    name: str
    factor: float
    least_difference: float
    spell: Callable[[float], str]
    sentence: str


def _rows(number: float) -> str:
    return count(int(number))


_MEASURES = (
    _Measure("rows_total", 1.5, 100, _rows, "The table has {}; it usually has {}."),
    _Measure("rows_added", 3, 100, _rows, "The load added {}; it usually adds {}."),
    _Measure("seconds", 3, 60, duration, "The load took {}; it usually takes {}."),
)


def anomalies(history: Iterable[StepResult]) -> list[Anomaly]:
    """What stands out in one table's results, given in any order. Oldest first.

    Each load that changed the table is compared with the range of the 30 before it, less their
    highest and lowest. A range, unlike an average, takes quiet weekends as normal.
    """
    loads = [step for step in history if step.outcome is Outcome.UPDATED and step.started_at]
    loads.sort(key=lambda step: (step.started_at, step.run))
    found: list[Anomaly] = []
    for position, load in enumerate(loads):
        earlier = loads[max(0, position - HISTORY) : position]
        found += filter(None, (_judge(load, earlier, measure) for measure in _MEASURES))
    return found


def _judge(load: StepResult, earlier: list[StepResult], measure: _Measure) -> Anomaly | None:
    value = getattr(load, measure.name)
    values = sorted(v for step in earlier if (v := getattr(step, measure.name)) is not None)
    if value is None or len(values) < _LEAST_HISTORY:
        return None
    low, high = values[1], values[-2]
    above = value > max(high * measure.factor, high + measure.least_difference)
    below = value < min(low / measure.factor, low - measure.least_difference)
    if not (above or below):
        return None
    usual = " to ".join(dict.fromkeys(map(measure.spell, (low, high))))
    message = measure.sentence.format(measure.spell(value), usual)
    return Anomaly(load.run, load.name, measure.name, value, (low, high), message)
