"""Workbooks in SharePoint and OneDrive."""

import random

import pytest

from freshline.services.sharepoint import drive
from tests.services.fake_entra import CLIENT_SECRET
from tests.services.fake_http import HANG_UP, Reply
from tests.workbook.books import OLD_ROWS, add_part, cells
from tests.workbook.fake_graph import FakeGraph

NAME = "Month end/KPI #1 100%.xlsx"
SITE = "https://example.sharepoint.com/sites/finance"
FRESH = [["pen", 5], ["ink", 7], ["Total", 12]]


@pytest.fixture
def graph(shop, path, monkeypatch):
    """The workbook is in the site's main library, and is large enough to go up in two pieces."""
    monkeypatch.setattr(drive, "PIECE", 320 * 1024)
    add_part(path, "xl/workbook.xml", "image", "xl/logo.png", random.Random(0).randbytes(400_000))
    with FakeGraph() as graph:
        graph.service = {"type": "sharepoint", "url": graph.url, "site": SITE, **graph.login}
        shop.settings["services"]["files"] = graph.service
        shop.excel |= {"path": None, "sharepoint": NAME}
        graph.save("b!main", NAME, path.read_bytes())
        yield graph


def stored(graph, path, drive="b!main", name=NAME):
    copy = path.with_name("stored.xlsx")
    copy.write_bytes(graph.files[drive, name].content)
    return cells(copy, "B3:C5")


@pytest.mark.parametrize("tags", [[], ["eTag"], ["eTag", "cTag"]])
def test_it_refreshes_once_and_again_when_a_copy_is_published(shop, graph, path, tags):
    graph.upload_tags = tags
    assert shop.plan().ok and not graph.seen("POST", "Upload")
    assert (shop.run().outcome, stored(graph, path)) == ("updated", FRESH)
    assert graph.seen("POST", "Upload")[0].headers["If-Match"] == '"{A1},1"'
    assert shop.versions()[0].read_bytes() == path.read_bytes()
    downloads = len(graph.seen("GET", "download"))
    assert (shop.run().outcome, len(graph.seen("GET", "download"))) == ("unchanged", downloads)
    graph.save("b!main", NAME, path.read_bytes())
    assert (shop.run().outcome, stored(graph, path)) == ("updated", FRESH)


@pytest.mark.parametrize(
    ("place", "drive_id"),
    [
        ({"library": "Board"}, "b!board"),
        ({"site": None, "user": "cfo@example.org"}, "b!own"),
        ({"site": None, "drive": "b!other"}, "b!other"),
    ],
)
def test_other_drives_and_save_as(shop, graph, path, place, drive_id):
    graph.service |= place
    graph.save(drive_id, NAME, path.read_bytes())
    shop.excel["save_as"] = "Out/today.xlsx"
    assert shop.run().outcome == "updated"
    assert stored(graph, path, drive_id, "Out/today.xlsx") == FRESH
    assert stored(graph, path, drive_id) == OLD_ROWS


def test_an_edit_during_the_upload_is_not_overwritten(shop, graph):
    shop.settings["retries"] = 0
    graph.after_piece = lambda: graph.save("b!main", NAME, b"a colleague's")
    assert "Someone changed" in shop.run().message
    assert (graph.files["b!main", NAME].content, graph.uploads) == (b"a colleague's", {})


def test_a_file_that_is_being_edited_is_waiting(shop, graph, path):
    graph.files["b!main", NAME].locked = True
    assert (shop.run().outcome, stored(graph, path)) == ("waiting", OLD_ROWS)


@pytest.mark.parametrize(
    ("method", "pattern", "reply", "carried_out"),
    [
        ("POST", "Upload", Reply(412), False),
        ("GET", "download", Reply(429, headers={"Retry-After": "0"}), False),
        ("PUT", "upload", HANG_UP, True),
    ],
)
def test_passing_faults_pass(shop, graph, path, method, pattern, reply, carried_out):
    graph.fail(method, pattern, reply, carried_out=carried_out)
    assert (shop.run().outcome, stored(graph, path)) == ("updated", FRESH)


def test_a_lost_answer_to_the_last_piece_saves_no_second_time(shop, graph, path):
    graph.after_piece = lambda: graph.fail("PUT", "upload", HANG_UP, carried_out=True)
    assert (shop.run().outcome, stored(graph, path)) == ("updated", FRESH)
    assert len(graph.seen("POST", "Upload")) == 1
    assert [version.read_bytes() for version in shop.versions()] == [path.read_bytes()]


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"library": "Bord"}, "no library 'Bord'. Did you mean 'Board'?"),
        ({"library": "Board"}, f"There is no workbook at {NAME}"),
        ({"site": f"{SITE}2"}, f"SharePoint refused the site {SITE}2"),
        ({"client_secret": f"{CLIENT_SECRET}!"}, "The sign-in for SharePoint was refused"),
    ],
)
def test_wrong_settings_are_named(shop, graph, change, said):
    graph.service |= change
    result = shop.run()
    assert said in result.message and CLIENT_SECRET not in result.text + shop.log


def test_an_upload_that_graph_dropped_is_begun_again(shop, graph, path):
    graph.fail("PUT", "upload", Reply(404))
    assert (shop.run().outcome, stored(graph, path)) == ("updated", FRESH)
