"""Which trouble comes on which day."""

from dataclasses import dataclass

from tests.rehearsal.troubles import BRIEF, TROUBLES, Trouble

OUTAGE_DAYS = 14
_OUTAGE_FROM = 120


@dataclass(frozen=True)
class Spell:
    """Some days with one trouble or none. One of no days takes part of a day."""

    trouble: Trouble | None = None
    days: int = 1
    is_outage: bool = False


CALM, OUTAGE = Spell(), Spell(days=OUTAGE_DAYS, is_outage=True)


def _followed_by_calm(spell):
    """A day without new trouble shows that one which lasted heals by itself."""
    return [spell] if spell.days == BRIEF else [spell, CALM]


def long_agenda(site):
    """Without end: every trouble at every length, shuffled, dealt out and shuffled again."""
    deck = [Spell(each, days) for each in TROUBLES[site.name] for days in each.lengths]
    yield CALM
    passed, had_outage = 1, False
    while True:
        for spell in site.rng.sample(deck, len(deck)):
            spells = [*_followed_by_calm(spell), *[CALM] * site.rng.choice([0, 0, 1, 2, 3])]
            if passed >= _OUTAGE_FROM and not had_outage:
                spells, had_outage = [*spells, OUTAGE, CALM], True
            passed += sum(max(1, each.days) for each in spells)
            yield from spells


def short_agendas(rng):
    """For each example, a share of the kinds of trouble. Between them they meet every kind."""
    kinds = {}
    for name, troubles in TROUBLES.items():
        for trouble in troubles:
            kinds.setdefault(trouble.kind, []).append((name, trouble))
    agendas = {name: [CALM] for name in TROUBLES}
    for choices in kinds.values():
        name, trouble = rng.choice(choices)
        days = rng.choice([days for days in trouble.lengths if days <= 1])
        agendas[name] += _followed_by_calm(Spell(trouble, days))
    return {name: [*spells, OUTAGE, CALM] for name, spells in agendas.items()}
