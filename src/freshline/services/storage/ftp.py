"""FTP, and FTPS with a verified certificate."""

import contextlib
import ftplib
import socket
import ssl
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fsspec.implementations.ftp import FTPFileSystem

from freshline.errors import FreshlineError
from freshline.services.storage.contract import Entry, joined
from freshline.services.storage.servers import (
    CHECK_LOGIN,
    CHECK_RIGHTS,
    PARTIAL,
    ServerStore,
    stamped,
)
from freshline.services.tls import certificate_error, tls_context

IMPLICIT_PORT = 990
_UNKNOWN_COMMAND = ("500", "502")


class _Secure(ftplib.FTP_TLS):
    def connect(self, host: str = "", port: int = 0, *others: Any, **options: Any) -> str:
        if port != IMPLICIT_PORT:
            return super().connect(host, port)
        plain = socket.create_connection((host, port), self.timeout)
        self.host, self.af = host, plain.family
        self.sock = self.context.wrap_socket(plain, server_hostname=host)
        self.file = self.sock.makefile("r", encoding=self.encoding)
        return self.getresp()

    def ntransfercmd(self, cmd: str, rest: Any = None) -> tuple[socket.socket, int | None]:
        """vsftpd and FileZilla demand that a transfer resume the login's TLS session."""
        plain, size = ftplib.FTP.ntransfercmd(self, cmd, rest)
        assert isinstance(self.sock, ssl.SSLSocket)
        session = self.sock.session
        return self.context.wrap_socket(plain, server_hostname=self.host, session=session), size


class _Verified(FTPFileSystem):  # type: ignore[misc]
    """fsspec's own trusts any certificate."""

    def __init__(self, host: str, context: ssl.SSLContext | None, **options: Any) -> None:
        self.ftp = _Secure(context=context) if context else ftplib.FTP()
        super().__init__(host, **options)

    def _connect(self) -> None:
        self.ftp.timeout = self.timeout
        self.ftp.connect(self.host, self.port)
        self.ftp.login(*self.cred)


class FtpStore(ServerStore):
    def _connect(self) -> Any:
        (user, password), is_secure = self.login, self.url.scheme == "ftps"
        try:
            return _Verified(
                self.url.host,
                port=self.url.port or 21,
                username=user,
                password=password,
                timeout=self._seconds,
                tls=is_secure,
                context=tls_context(self.settings.ca_file) if is_secure else None,
            )
        except ssl.SSLCertVerificationError as error:
            raise certificate_error(self.url.server, error) from None
        except ftplib.error_perm as error:
            message = f"{self.url.server} refused the login: {str(error).rstrip('.')}."
            raise FreshlineError(message, remedy=CHECK_LOGIN) from None

    def _disconnect(self) -> None:
        self._files.ftp.close()

    def _entry(self, path: str) -> Entry:
        """Every server of this century has SIZE and MDTM. Listings differ, and may be refused."""
        ftp, absolute, modified = self._files.ftp, self._absolute(path), 0.0
        ftp.voidcmd("TYPE I")
        try:
            size = ftp.size(absolute)
        except ftplib.error_perm as error:
            if not str(error).startswith("550"):
                raise
            self._enter(path)
            return Entry(path, is_folder=True)
        with contextlib.suppress(ftplib.error_perm):
            modified = _seconds(ftp.voidcmd(f"MDTM {absolute}")[4:])
        return stamped(path, size, modified)

    def _enter(self, folder: str) -> None:
        try:
            self._files.ftp.cwd(self._absolute(folder))
        except ftplib.error_perm:
            raise FileNotFoundError(folder) from None

    def _entries(self, folder: str) -> list[Entry]:
        """fsspec takes a refused listing for an empty one, and misreads names in older ones."""
        self._enter(folder)
        ftp = self._files.ftp
        try:
            listed = {name: facts for name, facts in ftp.mlsd() if name not in (".", "..")}
        except ftplib.error_perm as error:
            if not str(error).startswith(_UNKNOWN_COMMAND):
                raise
            listed = {}
            # Some servers refuse to list a folder that is empty.
            with contextlib.suppress(ftplib.error_perm):
                listed = {name: {} for name in ftp.nlst() if name not in (".", "..")}
        found = []
        for name, facts in listed.items():
            path, kind = joined(folder, name), facts.get("type", "").lower()
            if kind == "file" and "size" in facts:
                found.append(stamped(path, int(facts["size"]), _seconds(facts.get("modify", ""))))
            elif kind not in ("cdir", "pdir"):
                entry = Entry(path, is_folder=True) if kind == "dir" else self.entry(path)
                found += [entry] if entry else []
        return found

    def _get(self, path: str, to: Path) -> None:
        with to.open("wb") as copy:
            self._files.ftp.retrbinary(f"RETR {path}", copy.write, 1 << 18)

    def _put(self, file: Path, path: str) -> None:
        with file.open("rb") as content:
            self._files.ftp.storbinary(f"STOR {path}", content, 1 << 18)

    def _make_folder(self, folder: str) -> None:
        if not self.entry(folder):
            self._make_folder(folder.rpartition("/")[0])
            self._files.ftp.mkd(self._absolute(folder))

    def _replace(self, old: str, new: str) -> None:
        ftp = self._files.ftp
        try:
            ftp.rename(old, new)
        except ftplib.error_perm:
            if not (present := self.entry(new[1:])) or present.is_folder:
                raise
            # Servers on Windows rename over no file. After a kill, the next upload clears this up.
            aside = old.removesuffix(PARTIAL) + f".old{PARTIAL}"
            ftp.rename(new, aside)
            try:
                ftp.rename(old, new)
            except ftplib.error_perm:
                ftp.rename(aside, new)
                raise
            ftp.delete(aside)

    def _remedy(self, error: Exception) -> str:
        return CHECK_RIGHTS if isinstance(error, ftplib.error_perm) else ""


def _seconds(text: str) -> float:
    try:
        return datetime.strptime(text[:14], "%Y%m%d%H%M%S").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return 0
