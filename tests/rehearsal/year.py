"""The long rehearsal of one example, on servers of its own."""

import logging
import tempfile
import time
from datetime import date
from pathlib import Path

from tests.examples.estate import open_estate
from tests.examples.sites import SITES
from tests.examples.sources import DAY
from tests.rehearsal.agenda import long_agenda
from tests.rehearsal.rehearsal import Rehearsal

FIRST_DAY = date(2027, 2, 1)


def rehearse(name, days, seed):
    """How often each trouble came, and the totals."""
    logging.disable()
    began = time.monotonic()
    with tempfile.TemporaryDirectory() as folder, open_estate(Path(folder)) as estate:
        site = SITES[name](estate, Path(folder), FIRST_DAY, seed)
        rehearsal = Rehearsal(site, FIRST_DAY)
        try:
            rehearsal.follow(long_agenda(site), FIRST_DAY + (days - 1) * DAY)
        except Exception as error:
            # The full report comes only when the other examples have ended.
            print(f"{name} failed on {rehearsal.day}: {error}", flush=True)
            raise
    print(f"{name}: {days} days in {time.monotonic() - began:.0f} s", flush=True)
    return rehearsal.troubles, rehearsal.totals
