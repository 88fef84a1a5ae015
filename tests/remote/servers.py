"""File servers on loopback. Each has a `url` for its top folder, and a way to `put` and `get`."""

import contextlib
import getpass
import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from functools import cached_property, partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

from tests.servers import MissingProgram, free_port, server_folder
from tests.workbook.fake_graph import FakeGraph

PASSWORD = "s3cret/p@ss"
_PATH = os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin"])


def _program(name):
    if os.name == "nt" or not (found := shutil.which(name, path=_PATH)):
        raise MissingProgram(f"{name} is not installed")
    return found


class OnDisk:
    """Its files are dated in the past, each later than the last, so that none is waited for."""

    _clock = time.time() - 10**6

    def __init__(self):
        self.folder, self.port = server_folder("freshline-files-"), free_port()
        self.root.mkdir()

    @property
    def root(self):
        return self.folder / "files"

    @cached_property
    def services(self):
        return {}

    def put(self, path, content):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
        self._clock += 10
        os.utime(file, (self._clock, self._clock))

    def get(self, folder):
        files = (path for path in (self.root / folder).rglob("*") if path.is_file())
        return {
            file.relative_to(self.root / folder).as_posix(): file.read_bytes() for file in files
        }

    def remove(self):
        shutil.rmtree(self.folder, ignore_errors=True)


class Daemon(OnDisk):
    def _start(self, *command):
        with (self.folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
            )
        while self._process.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.05)
        raise RuntimeError((self.folder / "log").read_text())

    def remove(self):
        if os.name == "nt":
            self._process.terminate()
        else:
            os.killpg(self._process.pid, signal.SIGTERM)
        self._process.communicate()
        super().remove()


class OpenSsh(Daemon):
    def __init__(self):
        sshd, keygen = _program("sshd"), _program("ssh-keygen")
        super().__init__()
        for key in ("host", "user", "other"):
            subprocess.run(
                [keygen, "-qN", "", "-t", "ed25519", "-f", self.folder / key], check=True
            )
        listed = subprocess.check_output([keygen, "-lf", self.folder / "host.pub"], text=True)
        (self.folder / "fingerprint").write_text(listed.split()[1])
        (self.folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {self.folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {self.folder}/user.pub\nStrictModes no\nUsePAM no\n"
            "PasswordAuthentication no\nKbdInteractiveAuthentication no\n"
            f"Subsystem sftp internal-sftp -d {self.root}\n"
        )
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)  # noqa: PTH103
        self._start(sshd, "-De", "-f", self.folder / "config")

    @property
    def fingerprint(self):
        return (self.folder / "fingerprint").read_text()

    @property
    def server(self):
        return f"sftp://{getpass.getuser()}@127.0.0.1:{self.port}"

    @property
    def url(self):
        return self.server + self.root.as_posix().removeprefix(self.root.drive)

    @property
    def services(self):
        login = {"host_key": self.fingerprint, "key_file": str(self.folder / "user")}
        return {"ssh": {"type": "sftp", "host": "127.0.0.1", **login}}


class Samba(Daemon):
    def __init__(self):
        smbd, pdbedit = _program("smbd"), _program("pdbedit")
        super().__init__()
        config, user = self.folder / "smb.conf", getpass.getuser()
        own = ("lock directory", "state directory", "cache directory", "pid directory")
        config.write_text(
            f"[global]\nsmb ports = {self.port}\ninterfaces = 127.0.0.1\n"
            "bind interfaces only = yes\nload printers = no\ndisable netbios = yes\n"
            + "".join(f"{name} = {self.folder}\n" for name in (*own, "private dir", "log file"))
            + f"log file = {self.folder}/smb.log\nncalrpc dir = {self.folder}/rpc\n"
            f"[files]\npath = {self.root}\nread only = no\n"
        )
        add = [pdbedit, "-s", config, "-t", "-a", user]
        subprocess.run(add, input=f"{PASSWORD}\n" * 2, text=True, check=True, capture_output=True)
        self._start(smbd, "-F", "--no-process-group", "-s", config, "-l", self.folder)

    @property
    def url(self):
        return f"smb://{getpass.getuser()}:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}/files"


class Ftp(OnDisk):
    """An `old` server has no MLSD, as vsftpd has none, and renames over no file, as on Windows."""

    def __init__(self, *, tls=False, old=False):
        import trustme
        from pyftpdlib import authorizers, handlers, ioloop, servers

        super().__init__()
        logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())

        class Handler(handlers.TLS_FTPHandler if tls else handlers.FTPHandler):
            authorizer = authorizers.DummyAuthorizer()
            auth_failed_timeout = 0

            def ftp_RNTO(self, path):
                if old and Path(path).exists():
                    return self.respond("550 The file already exists.")
                return super().ftp_RNTO(path)

        Handler.authorizer.add_user("etl", PASSWORD, str(self.root), perm="elradfmw")
        Handler.proto_cmds = {k: v for k, v in Handler.proto_cmds.items() if k != "MLSD" or not old}
        self.services["ftp"] = {"type": "ftp", "host": "127.0.0.1", "password": PASSWORD}
        if tls:
            authority, pem = trustme.CA(), self.folder / "ca.pem"
            authority.cert_pem.write_to_path(pem)
            self.services["ftp"]["ca_file"] = str(pem)
            Handler.certfile = str(self.folder / "server.pem")
            Handler.tls_control_required = Handler.tls_data_required = True
            own = authority.issue_cert("127.0.0.1")
            own.private_key_and_cert_chain_pem.write_to_path(Handler.certfile)
        self._server = servers.FTPServer(("127.0.0.1", self.port), Handler, ioloop.IOLoop())
        self._is_running, self._thread = True, threading.Thread(target=self._serve, daemon=True)
        self._thread.start()
        self.url = f"{'ftps' if tls else 'ftp'}://etl@127.0.0.1:{self.port}"

    def _serve(self):
        while self._is_running:
            self._server.ioloop.loop(0.02, blocking=False)
        self._server.close_all()

    def remove(self):
        self._is_running = False
        self._thread.join()
        super().remove()


class Web(OnDisk):
    def __init__(self):
        super().__init__()

        class Handler(SimpleHTTPRequestHandler):
            def log_message(self, *arguments):
                pass

        handler = partial(Handler, directory=self.root)
        self._server = ThreadingHTTPServer(("127.0.0.1", self.port), handler)
        threading.Thread(target=self._server.serve_forever, args=[0.01], daemon=True).start()
        self.url = f"http://127.0.0.1:{self.port}"

    def remove(self):
        self._server.shutdown()
        self._server.server_close()
        super().remove()


class Moto(Daemon):
    def __init__(self):
        import boto3

        super().__init__()
        self._start(sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(self.port))
        self.endpoint, self.url = f"http://127.0.0.1:{self.port}", "s3://bucket"
        self.client = boto3.client(
            "s3",
            "us-east-1",
            endpoint_url=self.endpoint,
            aws_access_key_id="key",
            aws_secret_access_key=PASSWORD,
        )
        self.client.create_bucket(Bucket="bucket")
        login = {"access_key": "key", "secret_key": PASSWORD}
        self.services["lake"] = {"type": "s3", "endpoint": self.endpoint, **login}

    def put(self, path, content):
        self.client.put_object(Bucket="bucket", Key=path, Body=content)

    def get(self, folder):
        listed = self.client.list_objects_v2(Bucket="bucket", Prefix=f"{folder}/")
        return {
            key.removeprefix(f"{folder}/"): (
                self.client.get_object(Bucket="bucket", Key=key)["Body"].read()
            )
            for key in (about["Key"] for about in listed.get("Contents", []))
        }


class SharePoint:
    url = "sharepoint://Finance"

    def __init__(self):
        self._graph = graph = FakeGraph().__enter__()
        about = {"type": "sharepoint", "url": graph.url, "drive": "b!main", **graph.login}
        self.services = {"Finance": about}

    def put(self, path, content):
        self._graph.save("b!main", path, content)

    def get(self, folder):
        files = {path: file.content for (_, path), file in self._graph.files.items()}
        start = f"{folder}/"
        return {p.removeprefix(start): data for p, data in files.items() if p.startswith(start)}

    def remove(self):
        self._graph.__exit__()
