"""Rehearse the examples for 400 days, and print the totals: python -m tests.rehearsal"""

import argparse
import logging
import tempfile
import time
from collections import Counter
from datetime import date
from pathlib import Path

from tests.examples.estate import open_estate
from tests.examples.sites import SITES
from tests.examples.sources import DAY
from tests.rehearsal.agenda import long_agenda
from tests.rehearsal.rehearsal import Rehearsal

FIRST_DAY = date(2027, 2, 1)


def show(heading, counts):
    print(f"\n| {heading} | {' | '.join(counts)} | All |\n|---|{'--:|' * (len(counts) + 1)}")
    for name, number in sorted(sum(counts.values(), Counter()).items()):
        cells = (f"{each[name]:,}" if each[name] else "" for each in counts.values())
        print(f"| {name.capitalize()} | {' | '.join(cells)} | {number:,} |")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.rehearsal", description=__doc__)
    parser.add_argument("--days", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", choices=SITES, action="append", help="one example; repeatable")
    options = parser.parse_args()
    logging.disable()
    rehearsals = {}
    with tempfile.TemporaryDirectory() as folder, open_estate(Path(folder)) as estate:
        for name in options.only or SITES:
            began = time.monotonic()
            site = SITES[name](estate, Path(folder), FIRST_DAY, options.seed)
            rehearsals[name] = rehearsal = Rehearsal(site, FIRST_DAY)
            rehearsal.follow(long_agenda(site), FIRST_DAY + (options.days - 1) * DAY)
            print(f"{name}: {options.days} days in {time.monotonic() - began:.0f} s", flush=True)
    show("Trouble", {name: each.troubles for name, each in rehearsals.items()})
    show("Result", {name: each.totals for name, each in rehearsals.items()})


main()
