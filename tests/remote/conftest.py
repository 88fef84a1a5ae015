import uuid
from functools import partial

import pytest

from tests.conftest import serve
from tests.databases import new_database
from tests.load.rig import Rig
from tests.remote import servers
from tests.remote.fake_azure import FakeAzure
from tests.servers import lent_or_new
from tests.support import IS_WINE

KINDS = {
    "sftp": partial(lent_or_new, servers.OpenSsh),
    "smb": partial(lent_or_new, servers.Samba),
    "ftp": partial(servers.Ftp, old=True),
    "ftps": partial(servers.Ftp, tls=True),
    "http": servers.Web,
    "s3": servers.Moto,
    "azure": FakeAzure,
    "sharepoint": servers.SharePoint,
}


@pytest.fixture(scope="session")
def started():
    running = {}

    def server(kind):
        if kind not in running:
            life = serve(KINDS[kind])
            running[kind] = next(life), life
        return running[kind][0]

    yield server
    for _, life in running.values():
        next(life, None)


class Place:
    """A new folder on a server."""

    def __init__(self, server):
        self.server, self.folder = server, uuid.uuid4().hex[:8]
        self.url = f"{server.url}/{self.folder}"

    def put(self, name, content):
        data = content.encode() if isinstance(content, str) else content
        self.server.put(f"{self.folder}/{name}", data)

    def files(self):
        return self.server.get(self.folder)


@pytest.fixture(params=KINDS)
def place(request, started, dw):
    place = Place(started(request.param))
    dw.settings["services"] = {name: dict(about) for name, about in place.server.services.items()}
    return place


@pytest.fixture
def dw(request, tmp_path, monkeypatch):
    # No test may use the keys or the known hosts of whoever runs it.
    for home in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(home, str(tmp_path / "home"))
    monkeypatch.setattr("paramiko.agent.get_agent_connection", lambda: None)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    if IS_WINE:
        # Wine's own logins to a share crash, so the library's are used.
        monkeypatch.setattr("spnego.auth.SSPIProxy.available_protocols", lambda options: [])
    monkeypatch.setattr("freshline.source.files.writers.REST_SECONDS", 0.01)
    source = new_database("duckdb", request, tmp_path, "src")
    kind = getattr(request, "param", "duckdb")
    return Rig(source, new_database(kind, request, tmp_path, "dw"), tmp_path)
