import pytest

from tests.workbook.books import plain_book
from tests.workbook.projects import Shop


@pytest.fixture
def path(tmp_path):
    return tmp_path / "kpi.xlsx"


@pytest.fixture
def shop(tmp_path, path):
    plain_book(path, totals=True)
    return Shop(tmp_path)
