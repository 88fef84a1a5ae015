import importlib.util
import sys

import pytest

from freshline import secrets
from tests.clickhouse.server import ClickHouseServer
from tests.released import extract_released
from tests.servers import (
    MYSQLD,
    GivenSqlServer,
    MariaDbServer,
    MissingProgram,
    MySqlServer,
    PgBouncer,
    PostgresServer,
    lent_or_new,
)
from tests.support import missing

if sys.platform == "darwin" and not importlib.util.find_spec("mssql_python"):
    collect_ignore_glob = ["load/test_mssql*.py"]

SERVERS = {"postgres", "pgbouncer", "mariadb", "clickhouse", "mssql"}


def pytest_addoption(parser):
    parser.addoption(
        "--no-servers", action="store_true", help="Leave out tests on database servers."
    )


def pytest_collection_modifyitems(config, items):
    if config.getoption("--no-servers"):
        config.hook.pytest_deselected(items=[item for item in items if needs_server(item)])
        items[:] = [item for item in items if not needs_server(item)]


def needs_server(item):
    """A test names its server as a fixture, or in a parameter such as `sqlite-postgres`."""
    parameters = item.callspec.id.split("-") if hasattr(item, "callspec") else ()
    return not SERVERS.isdisjoint([*item.fixturenames, *parameters])


@pytest.fixture(autouse=True)
def no_secrets_of_other_tests(monkeypatch):
    """What is masked is known to the whole process, so each test starts with none of it."""
    monkeypatch.setattr(secrets, "_patterns", {})
    monkeypatch.setattr(secrets, "_names", set())


def serve(server_type):
    try:
        server = server_type()
    except MissingProgram as error:
        missing(str(error))
    yield server
    server.remove()


@pytest.fixture(scope="session")
def postgres():
    yield from serve(lambda: lent_or_new(PostgresServer))


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    yield from serve(lambda: PgBouncer(postgres))


@pytest.fixture(scope="session")
def mariadb():
    yield from serve(MySqlServer if MYSQLD else lambda: lent_or_new(MariaDbServer))


@pytest.fixture(scope="session")
def clickhouse():
    yield from serve(ClickHouseServer)


@pytest.fixture(scope="session")
def mssql():
    if not GivenSqlServer.URL:
        pytest.skip("FRESHLINE_TEST_MSSQL_URL is not set")
    return GivenSqlServer()


@pytest.fixture(scope="session")
def released_code(tmp_path_factory):
    return extract_released(tmp_path_factory.mktemp("released"))


def pytest_make_parametrize_id(val, argname):
    """Packed bytes hold the time, and each test process must arrive at the same ids."""
    return argname if isinstance(val, bytes) else None
