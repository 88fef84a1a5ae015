"""What people get from the examples. Each `check` compares one day's output with the model."""

import io
import json

from python_calamine import CalamineWorkbook

from tests.examples.model import Action
from tests.services.pictures import rows_in


class Dashboard(Action):
    """A Tableau workbook whose extract runs `query` on the warehouse."""

    def __init__(self, site, path, query, needs, work_out):
        super().__init__(needs, work_out)
        self._site, self._query = site, query
        self._extracts = []
        self.workbook = site.estate.tableau.add(
            "workbook", path, ["Summary", "Figures"], source=self.extract
        )

    def extract(self):
        rows = self._site.read(self._query)
        self._extracts.append((rows, self.workbook.failure))
        return rows

    def check(self, day, totals):
        extracts, self._extracts = self._extracts, []
        name = self.workbook.name
        allowed = all(self._site.steps[need].was_good_on == day for need in self.needs)
        assert allowed or not extracts, f"{name} was refreshed on bad data"
        made = [rows for rows, failure in extracts if not failure]
        wanted = [self.content] * (self.done_on == day)
        assert made == wanted, f"{name} was refreshed with {made}, not {wanted}"
        assert self.workbook.rows == (self.content or []), f"{name} shows {self.workbook.rows}"
        totals["dashboard refreshes"] += len(made)


def workbook_rows(content):
    book = CalamineWorkbook.from_filelike(io.BytesIO(content))
    sheet = book.get_sheet_by_name("Budget", load_merged_cells=False)
    *body, totals = sheet.to_python(skip_empty_area=False)[3:]
    assert totals[0] == "Total"
    return [row[:3] for row in body]


class Workbook(Action):
    def __init__(self, path, needs, work_out):
        super().__init__(needs, work_out)
        self.path = path

    def check(self, day, totals):
        found = workbook_rows(self.path.read_bytes())
        assert found == self.content, f"The workbook has {found}, not {self.content}"
        totals["workbook refreshes"] += self.done_on == day


class Signal(Action):
    """The script that leaves one file for each change."""

    def __init__(self, folder, needs):
        super().__init__(needs)
        self.folder = folder

    def check(self, day, totals):
        files = list(self.folder.glob("*.ready"))
        wanted = ["ledger_entries\n"] * (self.done_on == day)
        assert [file.read_text() for file in files] == wanted, f"The script left {files}"
        for file in files:
            file.unlink()
        totals["script runs"] += len(files)


class Report(Action):
    """A mail that carries the picture or the file of another action."""

    def __init__(self, site, recipients, need):
        super().__init__([need], lambda: site.steps[need].content)
        self._site, self._recipients = site, recipients
        self.may_repeat_on = None

    def check(self, day, totals):
        mails = self._site.take_mails(self._recipients)
        wanted = (self.done_on == day) + (self.may_repeat_on == day)
        assert len(mails) == wanted, f"{len(mails)} reports were mailed, not {wanted}"
        assert len({mail["Message-ID"] for mail in mails}) <= 1, "A repeat has a new Message-ID"
        for mail in mails:
            assert str(day) in mail["Subject"], mail["Subject"]
            [file] = (
                p for p in mail.walk() if p.get_content_maintype() in ("image", "application")
            )
            read = rows_in if file.get_content_maintype() == "image" else workbook_rows
            found = read(file.get_content())
            assert found == json.loads(json.dumps(self.content, default=str)), f"Mailed: {found}"
        totals["reports mailed"] += bool(mails)
        totals["reports repeated in the documented window"] += len(mails[1:])
