import sys

import pytest

from freshline.services.files import safe_name, write_whole


def test_long_names_stay_apart():
    east, west = (safe_name(f"{'Sales by branch ' * 6}- {side}") for side in ("East", "West"))
    assert east != west and len(east) == 80 and safe_name(east) == east


def test_no_name_is_a_windows_device():
    names = ("Aux", "nul.2027", "COM1", "Console", "Con - East")
    assert list(map(safe_name, names)) == ["_Aux", "_nul.2027", "_COM1", "Console", "Con - East"]
    assert list(map(safe_name, ("CONIN$", "lpt²"))) == ["_CONIN$", "_lpt²"]


@pytest.mark.skipif(sys.platform == "win32", reason="modes and links")
def test_a_replaced_export_keeps_its_permissions_and_links(tmp_path):
    file, link = tmp_path / "pay.pdf", tmp_path / "link.pdf"
    file.touch(0o600)
    link.symlink_to(file)
    write_whole(link, b"new")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"new", 0o600)
    assert link.is_symlink()
