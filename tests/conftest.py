import pytest

from tests.servers import MariaDbServer, MissingProgram, PostgresServer
from tests.support import missing


def serve(server_type):
    try:
        server = server_type()
    except MissingProgram as error:
        missing(str(error))
    yield server
    server.remove()


@pytest.fixture(scope="session")
def postgres():
    yield from serve(PostgresServer)


@pytest.fixture(scope="session")
def mariadb():
    yield from serve(MariaDbServer)
