import pytest

from tests.databases import new_database
from tests.load.rig import SOURCES, WAREHOUSES, Rig


def pytest_generate_tests(metafunc):
    """The contract: a test that names no pairs runs on every source and warehouse."""
    marks = metafunc.definition.iter_markers("parametrize")
    chosen = any(mark.args[0] == "rig" or mark.args[0][0] == "rig" for mark in marks)
    if "rig" in metafunc.fixturenames and not chosen:
        pairs = [f"{source}-{warehouse}" for source in SOURCES for warehouse in WAREHOUSES]
        metafunc.parametrize("rig", pairs, indirect=True)


@pytest.fixture
def rig(request, tmp_path):
    source, warehouse = request.param.split("-")
    return Rig(
        new_database(source, request, tmp_path, "origin"),
        new_database(warehouse, request, tmp_path, "dw"),
        tmp_path,
    )
