"""Rehearse the examples for 400 days, and print the totals: python -m tests.rehearsal"""

import argparse
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

from tests.examples.sites import SITES
from tests.rehearsal.year import rehearse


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
    names = options.only or list(SITES)
    with ProcessPoolExecutor(len(names), get_context("spawn")) as pool:
        work = partial(rehearse, days=options.days, seed=options.seed)
        troubles, totals = zip(*pool.map(work, names), strict=True)
    show("Trouble", dict(zip(names, troubles, strict=True)))
    show("Result", dict(zip(names, totals, strict=True)))


if __name__ == "__main__":
    main()
