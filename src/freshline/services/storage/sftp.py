"""SFTP. Nothing is sent to a server whose key is not known."""

import logging
from pathlib import Path
from typing import Any

import paramiko
from fsspec.implementations.sftp import SFTPFileSystem

from freshline.errors import FreshlineError
from freshline.services.storage.contract import Entry, joined
from freshline.services.storage.servers import CHECK_LOGIN, CHECK_RIGHTS, ServerStore, stamped

KNOWN_HOSTS = ("~/.ssh/known_hosts", "/etc/ssh/ssh_known_hosts")
# Its thread would print the traceback of every error that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())


class _Pinned(paramiko.MissingHostKeyPolicy):  # type: ignore[misc]
    def __init__(self, host: str, fingerprints: tuple[str, ...]) -> None:
        self._host, self._fingerprints = host, fingerprints

    def missing_host_key(self, client: Any, hostname: str, key: Any) -> None:
        if key.fingerprint not in (pin.rstrip("=") for pin in self._fingerprints):
            raise self.refusal(key, has_changed=bool(self._fingerprints))

    def refusal(self, key: Any, *, has_changed: bool) -> FreshlineError:
        what = "is not the known one" if has_changed else "is not known"
        return FreshlineError(
            f"The host key of {self._host} {what}, so no login was sent. "
            f"Its fingerprint is {key.fingerprint}",
            remedy="If the server's owner confirms that, add it to ~/.ssh/known_hosts, or set "
            f"a service: {{type: sftp, host: '{self._host}', host_key: '{key.fingerprint}'}}",
        )


class _Checked(SFTPFileSystem):  # type: ignore[misc]
    """fsspec's own reads no known_hosts."""

    cachable = False

    def _connect(self) -> None:
        self.client = paramiko.SSHClient()
        self.client.set_missing_host_key_policy(self.host_key_policy)
        try:
            for file in self.ssh_kwargs.pop("known_hosts"):
                self.client.load_system_host_keys(file)
            self.client.connect(self.host, **self.ssh_kwargs)
            self.ftp = self.client.open_sftp()
        except BaseException:
            self.client.close()
            raise


class SftpStore(ServerStore):
    def _connect(self) -> Any:
        (user, password), key_file = self.login, self.settings.key_file
        if key_file and not key_file.is_file():
            raise FreshlineError(f"The key_file {key_file} is not there.")
        policy = _Pinned(self.url.server, self.settings.host_key)
        lists = [] if self.settings.host_key else [Path(f).expanduser() for f in KNOWN_HOSTS]
        try:
            files = _Checked(
                self.url.host,
                port=self.url.port or 22,
                username=user or None,
                password=password or None,
                key_filename=key_file and str(key_file),
                allow_agent=not (password or key_file),
                look_for_keys=not (password or key_file),
                timeout=min(self._seconds, 20),
                host_key_policy=policy,
                known_hosts=[str(file) for file in lists if file.is_file()],
            )
        except paramiko.BadHostKeyException as error:
            raise policy.refusal(error.key, has_changed=True) from None
        files.ftp.get_channel().settimeout(self._seconds)
        return files

    def _disconnect(self) -> None:
        self._files.client.close()

    def _absolute(self, path: str) -> str:
        """As in curl, /~/ is the folder that the user starts in."""
        return f".{path[1:]}" if f"{path}/".startswith("~/") else f"/{path}"

    def _entry(self, path: str) -> Entry:
        return _described(path, self._files.info(self._absolute(path)))

    def _entries(self, folder: str) -> list[Entry]:
        found = []
        for about in self._files.ls(self._absolute(folder), detail=True):
            path = joined(folder, about["name"].rpartition("/")[2])
            entry = self.entry(path) if about["type"] == "link" else _described(path, about)
            found += [entry] if entry else []
        return found

    def _replace(self, old: str, new: str) -> None:
        self._files.mv(old, new)

    def _remedy(self, error: Exception) -> str:
        if isinstance(error, paramiko.AuthenticationException) or "authentication" in str(error):
            return CHECK_LOGIN
        if "unsupported" in str(error):
            return "This server cannot replace a file in one step. Publish to another place."
        return CHECK_RIGHTS if isinstance(error, PermissionError) else ""


def _described(path: str, about: dict[str, Any]) -> Entry:
    is_folder = about["type"] == "directory"
    return stamped(path, about["size"], about["mtime"].timestamp(), is_folder=is_folder)
