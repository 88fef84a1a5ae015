"""Each example's own files, unedited, through the command line and on the real clock."""

import json
import subprocess
import sys
from collections import Counter
from datetime import datetime, timedelta

import pytest

from tests.examples import model
from tests.examples.sites import EXAMPLES, SITES
from tests.examples.sources import DAY, ZONE, at


def freshline(site, *words, status=0):
    line = [sys.executable, "-m", "freshline", *words, "--json"]
    done = subprocess.run(line, cwd=site.folder, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def installed(name, estate, folder):
    now = datetime.now(ZONE)
    if at(now.date() + DAY) - now < timedelta(minutes=3):
        pytest.skip("the examples' day is about to change")
    site = SITES[name](estate, folder, now.date())
    for day in (now.date() - DAY, now.date()):
        site.trade(day)
    site.publish()
    return site, now.date()


def test_every_example_is_tested_and_has_its_page():
    pages = {page.stem for page in (EXAMPLES.parent / "docs" / "howto").glob("*.md")}
    assert {folder.name for folder in EXAMPLES.iterdir()} == set(SITES)
    assert pages >= set(SITES)


@pytest.mark.parametrize("name", SITES)
def test_a_first_day(name, estate, tmp_path):
    site, today = installed(name, estate, tmp_path)
    freshline(site, "plan", *site.jobs)
    for job, expected in site.jobs.items():
        outcome = freshline(site, "run", job)["outcome"]
        assert outcome == ("unchanged" if expected.full else "updated")
        model.attempt(site.steps, expected, today)
    assert freshline(site, "run", *site.jobs)["outcome"] == "unchanged"
    site.check(today, Counter())
    assert not estate.smtp.deliveries


def test_only_the_finance_job_may_read_the_ledger(estate, tmp_path):
    site, _ = installed("finance-workbook", estate, tmp_path)
    [step] = freshline(site, "run", "actuals", status=1)["steps"]
    assert "permission denied" in step["message"]
