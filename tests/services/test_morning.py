"""Load, refresh, verify and mail together, on each warehouse and in a browser."""

import base64

import pytest

from tests.browser import chromium
from tests.services.shop import OAK, body_of

TOTAL = "select sum(cast(amount as decimal(12, 2))) as total from sales"


def morning(shop, tableau):
    tableau.add("workbook", "Finance/KPI", ["Summary"], source=shop.sales)
    verify = [
        {"view": "Summary", "column": "Amount", "take": "sum", "sql": TOTAL},
        {"view": "Summary", "column": "Day", "take": "max", "sql": "select max(day) from sales"},
    ]
    mail = {
        "to": "boss@example.org",
        "subject": "KPIs for {date}",
        "text": "Good morning. Yesterday's sales are in.",
        "images": {"of": "kpi", "view": "Summary", "title": "Summary"},
        "tables": [{"of": "sales", "title": "Latest sales"}, {"sql": TOTAL, "title": "In all"}],
        "attach": ["kpi", "sales"],
    }
    actions = {
        "kpi": {"tableau": {"workbook": "Finance/KPI", "verify": verify}},
        "send": {"email": mail},
    }
    shop.configure(actions, tableau=tableau.service)
    shop.run_well()
    return shop.mails()[0]


def test_on_postgres(shop, tableau, postgres):
    shop.warehouse = postgres.new_database()
    text = " ".join(body_of(morning(shop, tableau)).split())
    assert f"2 {OAK} 2027-01-05 34.25" in text and "-- 1,234.75" in text


@pytest.mark.parametrize("width", [900, 375])
def test_the_mail_fits_a_desktop_and_a_phone(shop, tableau, width):
    mail = morning(shop, tableau)
    html = body_of(mail, "html")
    for part in mail.walk():
        if content_id := part["Content-ID"]:
            data = base64.b64encode(part.get_content()).decode()
            html = html.replace(f"cid:{content_id.strip('<>')}", f"data:image/png;base64,{data}")
    with chromium() as browser:
        page = browser.new_page(viewport={"width": width, "height": 600})
        page.set_content(html)
        page.screenshot(path=shop.folder / "mail.png", full_page=True)
        assert page.evaluate("document.images[0].naturalWidth") == 1568
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.get_by_role("cell", name="1,234.75", exact=True).is_visible()
