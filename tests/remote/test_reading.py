"""Tables from files on servers."""

import getpass
import gzip
import os
import shutil
import tempfile
import time
from decimal import Decimal as D

import pytest

from freshline.connectors.remote_files import RemoteFileSource
from freshline.errors import ConfigError, FreshlineError, RetryableError, Waiting
from freshline.services.http import Unanswered
from freshline.source.files import writers
from tests.load.rig import counts
from tests.remote.servers import PASSWORD
from tests.servers import free_port
from tests.services.fake_http import FakeServer, Reply


def on(*kinds):
    return pytest.mark.parametrize("place", kinds, indirect=True)


@pytest.fixture
def downloads(monkeypatch):
    """The names of the files that are downloaded. Its `then` is called after each."""

    class Downloads(list):
        def then(self):
            pass

    names, download = Downloads(), RemoteFileSource._download

    def noted(source, entry, path):
        download(source, entry, path)
        names.append(entry.name)
        names.then()

    monkeypatch.setattr(RemoteFileSource, "_download", noted)
    return names


def failure(dw, kind=FreshlineError):
    with pytest.raises(FreshlineError) as caught:
        dw.load()
    assert type(caught.value) is kind, str(caught.value)
    assert PASSWORD not in str(caught.value)
    return str(caught.value)


def test_a_glob_is_loaded_and_no_file_is_downloaded_twice(dw, place, downloads, monkeypatch):
    temporary = dw.folder / "temporary"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    dw.table(file=f"{place.url}/**/o_*.csv", file_column="origin")
    assert "No file matches" in failure(dw, Waiting)
    for name in (".o_0.csv", "p_1.csv", ".old/o_1.csv"):
        place.put(name, "id,fee\n0,0\n")
    place.put("o_1.csv", "id,fee\n1,0.10\n")
    place.put("2026 é/o_2 #1&.CSV", gzip.compress(b"id,fee\n2,0.20\n"))
    assert counts(dw.load()) == (2, 0, 0)
    assert not dw.load().updated
    place.put("o_3.csv", "id,fee\n3,0.30\n")
    place.put("o_1.csv", "id,fee\n1,0.11\n")
    assert dw.load().updated
    assert dw.warehouse.rows("select * from t order by id") == [
        (1, D("0.11"), "o_1.csv"),
        (2, D("0.20"), "2026 é/o_2 #1&.CSV"),
        (3, D("0.30"), "o_3.csv"),
    ]
    assert sorted(downloads) == ["o_1.csv", "o_1.csv", "o_2 #1&.CSV", "o_3.csv"]
    assert not list(temporary.iterdir())


def test_a_file_that_changes_under_the_read_is_not_published(dw, place, downloads):
    dw.table(file=f"{place.url}/a.csv")
    assert "is not there" in failure(dw, Waiting)
    place.put("a.csv", "id\n1\n")
    dw.load()
    place.put("a.csv", "id\n2\n")
    downloads.then = lambda: place.put("a.csv", "id\n3\n")
    assert "changed while it was being read" in failure(dw, RetryableError)
    assert dw.ids() == [1]


@on("s3")
def test_kept_rows_need_only_the_new_files(dw, place, downloads):
    dw.table(file=f"{place.url}/*.jsonl", mode="append", cursor="id")
    place.put("1.jsonl", '{"id": 1}\n')
    place.put("2.jsonl", '{"id": 2}\n')
    dw.load()
    place.put("2.jsonl", '{"id": 2}\n{"id": 2}\n')
    assert counts(dw.load()) == (1, 0, 0)
    assert downloads == ["1.jsonl", "2.jsonl", "2.jsonl"]
    place.put("2.jsonl", '{"id": 3}\n{"id": 1}\n')
    dw.load()
    assert dw.ids() == [1, 1, 2, 2, 3]
    assert not list(dw.folder.glob(".freshline/downloads/*/*"))


@on("http")
def test_a_mirror_without_copies_downloads_only_an_added_file(dw, place, downloads):
    dw.table(file=f"{place.url}/*.csv", exclude="email")
    for number in (1, 2, 3):
        place.put(f"{number}.csv", f"id,email\n{number},ann@example.org\n")
        dw.load()
    assert (downloads, dw.ids()) == (["1.csv", "2.csv", "3.csv"], [1, 2, 3])
    place.put("2.csv", "id,email\n20,ann@example.org\n")
    dw.load()
    assert dw.ids() == [1, 3, 20]


@on("s3")
def test_a_file_that_is_moved_by_copying_adds_no_rows(dw, place):
    dw.table(file=f"{place.url}/**/*.csv", mode="append", cursor="id", file_column="origin")
    place.put("in/1.csv", "id\n1\n2\n")
    dw.load()
    # Its times are in whole seconds.
    time.sleep(1.1)
    place.put("done/1.csv", "id\n1\n2\n")
    place.server.client.delete_object(Bucket="bucket", Key=f"{place.folder}/in/1.csv")
    assert (dw.load().updated, dw.ids(), dw.verify().ok) == (False, [1, 2], True)


def keep_two_copies(dw, place):
    for number in (1, 2):
        place.put(f"{number}.csv", f"id,email\n{number},ann@example.org\n")
    dw.table(file=f"{place.url}/*.csv")
    dw.run()
    assert len(list(dw.folder.glob(".freshline/downloads/*/*"))) == 2


@on("http")
def test_the_copies_of_an_entry_that_is_gone_are_erased(dw, place):
    keep_two_copies(dw, place)
    dw.tables = {"u": dw.tables["t"] | {"to": "t", "mask": "email"}}
    assert dw.run().outcome == "updated"
    assert not list(dw.folder.glob(".freshline/downloads/*/*"))


@on("http")
def test_no_copy_is_kept_of_a_column_that_is_left_out(dw, place):
    keep_two_copies(dw, place)
    dw.table(file=f"{place.url}/*.csv", exclude="email")
    dw.load()
    assert not list(dw.folder.glob(".freshline/downloads/*/*"))


@on("sftp")
def test_a_full_load_sees_through_an_unchanged_time_and_size(dw, place, downloads):
    place.put("a.csv", "id\n1\n")
    dw.table(file=f"{place.server.server}/~/{place.folder}/?.csv")
    dw.load()
    place.put("a.csv", "id\n1\n")
    assert not dw.load().updated and not dw.load().updated and len(downloads) == 2
    file = place.server.root / place.folder / "a.csv"
    saved = file.stat().st_mtime
    file.write_text("id\n2\n")
    os.utime(file, (saved, saved))
    dw.load(full=True)
    assert dw.ids() == [2]


@on("sftp")
@pytest.mark.parametrize("hours_behind", [0, 8])
def test_a_file_is_not_read_while_it_grows(dw, place, monkeypatch, hours_behind):
    place.put("a.csv", "id\n")
    file, more = place.server.root / place.folder / "a.csv", iter("12")
    os.utime(file, (time.time() - 3600 * hours_behind,) * 2)

    def sleep(deadline, seconds):
        assert seconds == writers.REST_SECONDS
        with file.open("a") as growing:
            growing.write(next(more, ""))

    monkeypatch.setattr("freshline.deadline.Deadline.sleep", sleep)
    dw.table(file=f"{place.url}/a.csv")
    dw.load()
    assert dw.ids() == [12]
    more = iter("3" * 20)
    file.touch()
    sleep(None, writers.REST_SECONDS)
    assert "keeps changing" in failure(dw, Waiting)


@on("sftp")
def test_the_host_key_is_checked(dw, place):
    server, ssh = place.server, dw.folder / "home/.ssh"
    place.put("a.csv", "id\n1\n")
    dw.table(file=f"{place.url}/a.csv")
    dw.settings["services"]["ssh"]["host_key"] = "SHA256:other"
    assert "is not the known one" in failure(dw)
    del dw.settings["services"]
    ssh.mkdir(parents=True)
    assert f"not known, so no login was sent. Its fingerprint is {server.fingerprint}" in failure(
        dw
    )
    name = f"[127.0.0.1]:{server.port}"
    (ssh / "known_hosts").write_text(f"{name} {(server.folder / 'other.pub').read_text()}")
    assert "is not the known one" in failure(dw)
    (ssh / "known_hosts").write_text(f"{name} {(server.folder / 'host.pub').read_text()}")
    assert "Check the user" in failure(dw)
    shutil.copy(server.folder / "user", ssh / "id_ed25519")
    assert counts(dw.load()) == (1, 0, 0)


@on("ftps")
def test_the_certificate_and_the_password_are_checked(dw, place):
    dw.table(file=f"{place.url}/a.csv")
    dw.settings["services"]["ftp"]["password"] = "wrong"
    assert "refused the login" in failure(dw)
    del dw.settings["services"]["ftp"]["ca_file"]
    assert "is not trusted" in failure(dw)


@on("smb")
def test_a_share_tells_of_a_writer_and_of_a_wrong_login(dw, place):
    import smbclient

    place.put("a.csv", "id\n1\n")
    dw.table(file=f"{place.url}/a.csv")
    login = {"username": getpass.getuser(), "password": PASSWORD, "port": place.server.port}
    path = rf"\\127.0.0.1\files\{place.folder}\a.csv"
    try:
        with smbclient.open_file(path, "r+b", share_access="rw", **login):
            assert "is open in another program" in failure(dw, Waiting)
        dw.table(file=f"{place.url.replace('s3cret', 'wrong')}/a.csv")
        assert "Check the user" in failure(dw)
    finally:
        smbclient.reset_connection_cache()
    dw.table(file=f"{place.url.replace('/files', '/flies')}/a.csv")
    assert "name of the share" in failure(dw)


@pytest.mark.parametrize("scheme", ["sftp", "ftp", "smb", "http"])
def test_a_server_that_is_down_is_tried_again(dw, scheme):
    dw.table(file=f"{scheme}://etl:hunter22@127.0.0.1:{free_port()}/share/a.csv")
    assert "hunter22" not in failure(dw, RetryableError)


@pytest.fixture
def web():
    with FakeServer() as server:
        yield server


@pytest.mark.parametrize("kind", ["s3", "gcs", "azure"])
def test_a_cloud_login_is_taken_only_from_where_it_is_said_to_be(dw, web, kind, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ambient")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "ambient-secret")
    monkeypatch.setenv("AWS_SESSION_TOKEN", "ambient-token")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "YW1iaWVudA==")
    monkeypatch.setenv("GOOGLE_BEARER_TOKEN", "ambient")
    web.route("HEAD", ".*", lambda _: Reply(403))
    service = {"type": kind, "endpoint": web.url} | ({"account": "a"} if kind == "azure" else {})
    dw.table(file=f"{kind.replace('azure', 'az')}://bucket/a.csv")

    def sent(**login):
        dw.settings["services"] = {"cloud": service | login}
        assert "login" in failure(dw)
        return str(web.requests[-1].headers).lower()

    assert "authorization" not in sent()
    if kind == "s3":
        own = sent(access_key="own", secret_key=PASSWORD)
        assert "credential=own/" in own and "ambient" not in own
        assert "credential=ambient/" in sent(credentials="environment")
    if kind == "azure":
        assert "sharedkey a:" in sent(account_key="b3du")


@on("s3")
def test_google_storage_and_wrong_names(dw, place):
    """Google's XML interface is that of S3."""
    key = f"{place.folder}/a.csv"
    place.server.client.put_object(Bucket="bucket", Key=key, Body=b"id\n1\n", ACL="public-read")
    dw.settings["services"]["google"] = {"type": "gcs", "endpoint": place.server.endpoint}
    dw.table(file=f"gs://bucket/{place.folder}/*.csv")
    assert counts(dw.load()) == (1, 0, 0)
    dw.table(file="s3://buckets/a.csv")
    assert "NoSuchBucket" in failure(dw)
    dw.table(file=place.url)
    assert "is a folder" in failure(dw)


def test_a_signed_link_that_allows_only_get(dw, web, downloads):
    def answer(request):
        is_known = request.headers.get("If-None-Match") == '"1"'
        return Reply(304) if is_known else Reply(200, b'[{"id": 1}]', {"ETag": '"1"'})

    web.route("GET", "/a%2Fb", answer)
    for signature in ("first-signature", "later-signature"):
        dw.table(file=f"{web.url}/a%2Fb?v=1&X-Amz-Signature={signature}")
        assert "signature" not in dw.preview()
        dw.load()
        assert web.requests[-1].raw_query.endswith(signature)
        downloads.clear()
        assert not dw.load().updated and not downloads


def test_a_server_that_vouches_for_nothing_is_always_asked(dw, web):
    pages = [b"id\n1\n"]
    web.route("GET", "/export", lambda _: Reply(200, pages[-1]))
    dw.table(file=f"{web.url}/export")
    assert dw.load().updated and not dw.load().updated
    pages.append(b"id\n2\n")
    assert dw.load().updated
    pages.append(b"<!DOCTYPE html><title>Sign in</title>")
    assert "is a web page" in failure(dw)


def test_a_download_that_is_cut_short(dw, web):
    web.route("HEAD", "/a.csv", lambda _: Reply(200, b"id\n1\n2\n", {"ETag": '"1"'}))
    web.route("GET", "/a.csv", lambda _: Reply(200, b"id\n1\n"))
    dw.table(file=f"{web.url}/a.csv")
    assert "5 bytes arrived, and not 7" in failure(dw, RetryableError)


def test_a_download_of_no_stated_length_that_is_cut_short(dw, web):
    web.route("HEAD", "/a.csv", lambda _: Reply(200, b"id\n1\n2\n"))
    web.route("GET", "/a.csv", lambda _: Reply(200, b"id\n1\n", {"Connection": "close"}))
    dw.table(file=f"{web.url}/a.csv")
    assert "cut short after 5 bytes" in failure(dw, RetryableError)


def test_gzip_as_an_encoding_is_read_to_its_end(dw, web):
    bodies = [gzip.compress(b"id\n1\n") + gzip.compress(b"2\n")]
    web.route("GET", "/a.csv", lambda _: Reply(200, bodies[-1], {"Content-Encoding": "gzip"}))
    dw.table(file=f"{web.url}/a.csv")
    dw.load()
    bodies.append(gzip.compress(b"id\n1\n2\n3\n")[:-8])
    assert "broke off its answer" in failure(dw, Unanswered)
    assert dw.ids() == [1, 2]


@pytest.mark.parametrize("tagged", [{}, {"ETag": '"1"'}])
def test_a_file_that_grows_on_a_web_server_waits(dw, web, monkeypatch, tagged):
    def answer(request):
        headers = {"Last-Modified": "Sun, 01 Mar 2026 10:00:00 GMT", **tagged}
        return Reply(200, b"id\n" + b"1\n" * len(web.requests), headers)

    monkeypatch.setattr("freshline.deadline.Deadline.sleep", lambda *_: None)
    monkeypatch.setattr("freshline.services.storage.web._age", lambda response: 0)
    web.route("HEAD", "/a.csv", answer)
    dw.table(file=f"{web.url}/a.csv")
    assert "keeps changing" in failure(dw, Waiting)


def test_a_login_follows_no_redirect_to_another_server(dw, web):
    with FakeServer() as other:
        other.route("GET", "/a.csv", lambda _: Reply(200, b"id\n1\n"))
        web.route("GET", "/a", lambda _: Reply(302, headers={"Location": f"{other.url}/a.csv"}))
        dw.settings["services"] = {"w": {"type": "http", "host": "127.0.0.1", "token": PASSWORD}}
        dw.table(file=f"{web.url}/a")
        dw.load()
    assert {r.headers["Authorization"] for r in web.requests} == {f"Bearer {PASSWORD}"}
    assert {r.headers["Authorization"] for r in other.requests} == {None}


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("sfpt://etl:hunter22@host/a.csv", "Did you mean 'sftp'?"),
        ("zip::s3://bucket/a.zip", "not a known scheme"),
        ("sftp://etl:hunter22/x@host/a.csv", "cannot be read"),
        ("s3://key:hunter22@bucket/a.csv", "belongs in a service"),
        ("sharepoint://finance/a.csv", "no sharepoint service 'finance'"),
        ("az://box/a.csv", "needs a service of type azure"),
        ("s3://bucket/a.csv", "The services a and b both fit"),
    ],
)
def test_bad_addresses_are_errors_of_the_configuration(dw, url, message):
    dw.settings["services"] = {"a": {"type": "s3"}, "b": {"type": "s3"}}
    dw.table(file=url)
    with pytest.raises(ConfigError) as caught:
        dw.config()
    assert message in str(caught.value) and "hunter22" not in str(caught.value)
