"""Pictures, made by the real LibreOffice."""

import io

import pytest
from PIL import Image

from freshline.errors import FreshlineError, Stopped
from freshline.workbook.render import find_view, render
from tests.services.fake_http import FakeServer
from tests.support import Notes
from tests.workbook.books import (
    add_chart,
    add_pivot,
    edit,
    opened,
    plain_book,
    refresh,
    rendered,
    require_office,
    sales,
    sales_book,
    words,
)
from tests.workbook.models import add_model

ACCENT = (0x4F, 0x81, 0xBD)


def test_a_range_is_recalculated_and_shown_alone(path):
    with sales_book(path) as (book, sheet):
        sheet.print_area("A1:D9")
        summary = book.add_worksheet("It's all")
        summary.write_formula("B2", "=SUM(Sales[Amount])", None, 999)
        summary.write("F9", "outside")
        summary.hide()
    edit(path, "xl/workbook.xml", ' fullCalcOnLoad="1"', "")
    before = path.read_bytes()
    assert words(rendered(path, "'It''s all'!a1:c3", "pdf")) == ["6"]
    assert path.read_bytes() == before


def test_a_picture_is_cut_to_its_content_and_has_the_tables_colours(path):
    with sales_book(path, totals=True) as (book, sheet):
        add_chart(book, sheet)
    refresh(path, Sales=sales(5))
    table, sheet = (Image.open(io.BytesIO(rendered(path, v, "png"))) for v in ("sales", None))
    assert table.width < 350 and table.height < 300 and sheet.width > 1200 and sheet.height < 600
    assert table.getpixel((table.width // 2 - 20, 22)) == ACCENT


def test_a_long_sheet_is_whole_as_a_pdf_and_warned_of_as_a_picture(path):
    with sales_book(path, totals=True) as (_, sheet):
        sheet.set_column("C:C", 14)
    refresh(path, Sales=sales(300))
    assert words(rendered(path, "Data", "pdf"))[-2:] == ["Total", "451,500.00"]
    rendered(path, "Data", "png", notes := Notes())
    assert "too long for one picture" in notes.warnings[0]


def test_a_number_that_does_not_fit_is_warned_of(path):
    refresh(plain_book(path), Sales=sales(1).set_column(1, "amount", [[10**12]]))
    rendered(path, None, "png", notes := Notes())
    assert "a column is too narrow" in notes.warnings[0]


def test_nothing_outside_the_file_is_fetched(path, tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "logo.png")
    with FakeServer() as server:
        with sales_book(path) as (_, sheet):
            sheet.write("E2", f'=_xlfn.WEBSERVICE("{server.url}/formula")')
            sheet.insert_image("E4", tmp_path / "logo.png")
        edit(path, "xl/drawings/drawing1.xml", "r:embed", "r:link")
        linked = f'Target="{server.url}/logo.png" TargetMode="External"'
        edit(path, "xl/drawings/_rels/drawing1.xml.rels", 'Target="[^"]*"', linked)
        assert "Amount" in words(rendered(path, None, "pdf"))
        assert server.requests == []


def test_a_models_old_numbers_are_not_shown_as_new(path):
    add_model(plain_book(path), link="Sales[]")
    add_pivot(path, 1, '<cacheSource type="external" connectionId="2"/>')
    refresh(path, Sales=sales(5))
    with pytest.raises(FreshlineError, match="only Excel can work out"):
        rendered(path, "Data", "png")


def test_libreoffice_is_stopped_with_the_step(path, monkeypatch):
    require_office()
    with opened(plain_book(path)) as book, pytest.raises(Stopped):
        monkeypatch.setattr(type(book.package.deadline), "remaining", 0.05)
        render(book, None, "png", True, Notes())


@pytest.mark.parametrize(
    ("view", "said"),
    [("Dta", "Did you mean 'Data'"), ("Dta!A1:B2", "no sheet 'Dta'"), ("Data!1A", "not a range")],
)
def test_a_wrong_view_is_named(path, view, said):
    with opened(plain_book(path)) as book, pytest.raises(FreshlineError, match=said):
        find_view(book, view)
