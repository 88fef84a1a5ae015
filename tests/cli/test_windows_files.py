"""Files on Windows: access lists, locks, case and drives. Run under Wine by `make test-windows`."""

import contextlib
import string
import time
from pathlib import Path

import duckdb
import psycopg
import pytest

from freshline.actions.excel.locations import DiskLocation
from freshline.config.editing import open_config_file
from freshline.errors import RetryableError
from freshline.folders import close_to_others
from freshline.services.files import write_whole
from freshline.starter.init import write_project
from tests.support import windows_only
from tests.workbook.books import sales_book
from tests.workbook.projects import Shop

pytestmark = windows_only
EVERYONE, OWNER, SYSTEM, ADMINISTRATORS = "S-1-1-0", "S-1-3-4", "S-1-5-18", "S-1-5-32-544"


def admitted(path):
    import win32security as security

    rights = security.GetFileSecurity(str(path), security.DACL_SECURITY_INFORMATION)
    entries = rights.GetSecurityDescriptorDacl()
    aces = map(entries.GetAce, range(entries.GetAceCount()))
    return {security.ConvertSidToStringSid(ace[-1]) for ace in aces}


def admit_everyone(path):
    import win32security as security

    text = "D:P(A;OICI;FA;;;WD)"
    rights = security.ConvertStringSecurityDescriptorToSecurityDescriptor(text, 1)
    security.SetFileSecurity(str(path), security.DACL_SECURITY_INFORMATION, rights)
    assert EVERYONE in admitted(path)


def is_closed(path):
    accounts = admitted(path) - {OWNER, SYSTEM, ADMINISTRATORS}
    return len(accounts) <= 1 and EVERYONE not in accounts


@contextlib.contextmanager
def held(path, sharing):
    import win32file

    access, existing = win32file.GENERIC_READ, win32file.OPEN_EXISTING
    with contextlib.closing(win32file.CreateFile(str(path), access, sharing, None, existing, 0, 0)):
        yield


@pytest.fixture
def held_briefly(monkeypatch):
    """Holds a file, as a reader does, until freshline first pauses."""
    with contextlib.ExitStack() as holding:

        def hold(path, then=lambda: None):
            holding.callback(then)
            holding.enter_context(held(path, sharing=3))
            monkeypatch.setattr(time, "sleep", lambda seconds: holding.close())
            monkeypatch.setattr("freshline.folders._HELD_SECONDS", 60)

        yield hold


def test_a_file_that_is_held_briefly_is_replaced(site, held_briefly):
    site.configure()
    held_briefly(site.path)
    file = open_config_file(site.path)
    file.write(file.change({"jobs": {"late": {"run": ["sales"]}}}))
    assert "late" in site.path.read_text()
    held_briefly(site.path)
    write_whole(site.path, b"new")
    assert site.path.read_bytes() == b"new"


def test_what_the_holder_saves_meanwhile_is_not_overwritten(tmp_path, held_briefly):
    path, ours = tmp_path / "kpi.xlsx", tmp_path / "ours"
    path.write_text("old"), ours.write_text("ours")
    location = DiskLocation(path)
    held_briefly(path, then=lambda: path.write_text("theirs"))
    with pytest.raises(RetryableError, match="Someone changed"):
        location.store(ours, location.version())
    assert path.read_text() == "theirs"


def test_a_held_temporary_file_fails_no_step(site, monkeypatch):
    store = DiskLocation.store
    with contextlib.ExitStack() as holding:

        def scanned(location, file, replacing):
            holding.enter_context(held(file, sharing=1))
            return store(location, file, replacing)

        monkeypatch.setattr(DiskLocation, "store", scanned)
        project = site.configure(actions=["out: {publish: {tables: sales, to: out}}"])
        assert project.run().step("out").outcome == "updated"


def test_the_own_folder_is_closed_to_others(site):
    own = site.folder / ".freshline"
    own.mkdir()
    admit_everyone(own)
    assert site.configure().run().outcome == "updated"
    assert is_closed(own)


def test_init_closes_the_file_of_passwords_to_others(site, postgres):
    (site.folder / ".env").write_text("A=1")
    admit_everyone(site.folder / ".env")
    url = postgres.new_database()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("create table t(id int)")
    write_project(site.path, url, password="kiwi-plum")
    assert is_closed(site.folder / ".env")


def test_a_save_from_the_editor_keeps_the_access_list(site):
    site.configure()
    close_to_others(site.path)
    before = admitted(site.path)
    file = open_config_file(site.path)
    file.write(file.change({"jobs": {"late": {"run": ["sales"]}}}))
    assert "late" in site.path.read_text()
    assert admitted(site.path) == before


def test_a_duckdb_file_is_created_as_it_is_spelled(site):
    site.warehouse = "duckdb:///Lager/Mein Lager.duckdb"
    assert site.configure().run().outcome == "updated"
    [file] = site.folder.glob("*/*.duckdb")
    assert file.parts[-2:] == ("Lager", "Mein Lager.duckdb")


# Wine takes its language from this variable.
@pytest.mark.parametrize("language", ["en_US", "de_DE", "ru_RU"])
def test_a_held_duckdb_file_is_known_in_any_language(site, language):
    site.configure(top="lock_timeout: 0.2s\nretries: 0")
    with duckdb.connect(site.folder / "warehouse.duckdb"):
        said = site.cli("run", status=4, LC_ALL=f"{language}.UTF-8")
    assert "Another program has" in said


@pytest.mark.parametrize("sharing", [0, 1], ids=["not shared", "shared for reading"])
def test_a_workbook_that_is_held_without_a_marker_is_waiting(tmp_path, sharing):
    shop = Shop(tmp_path)
    with sales_book(tmp_path / "kpi.xlsx"):
        pass
    with held(tmp_path / "kpi.xlsx", sharing):
        step = shop.run()
    assert step.outcome == "waiting", step.message
    assert "kpi.xlsx is open in another program" in step.message
    assert shop.run().outcome == "updated"


@pytest.mark.parametrize("name", ["fees.csv", "*.csv"])
def test_a_file_on_a_missing_drive_is_waiting(site, name):
    drive = next(d for d in reversed(string.ascii_uppercase) if not Path(f"{d}:/").exists())
    step = site.configure([rf"fees: {{file: '{drive}:\in\{name}'}}"]).run().step("fees")
    assert step.outcome == "waiting"
    assert "no mapped drives" in step.remedy
