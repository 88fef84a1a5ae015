"""Listening for requests."""

import contextlib
import ipaddress
import logging
import socket
import ssl
import threading
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import urlsplit

import uvicorn

from freshline.errors import FreshlineError, UsageError
from freshline.secrets import redact
from freshline.web.app import create_app
from freshline.web.pages.management import PERIODS
from freshline.web.site import Site

_CLOSING_SECONDS = 3


class Listener:
    """A port of our own. It is taken first, so that a mistake ends `serve` before any work."""

    def __init__(
        self,
        host: str = "127.0.0.1",
        port: int = 0,
        url: str = "",
        certificate: Path | None = None,
        key: Path | None = None,
    ) -> None:
        self.hosts = {_host_of(url)} if url else set()
        _check_certificate(certificate, key)
        self._certificate, self._key = certificate, key
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (")[0]
            raise UsageError(
                f"Cannot listen on {host}, port {port}: {cause}.",
                remedy="Choose another with --host or --port.",
            ) from None
        bound, port = self._socket.getsockname()[:2]
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        address = ipaddress.ip_address(bound)
        name = socket.gethostname() if address.is_unspecified else host
        self.hosts |= {name, socket.getfqdn()} if address.is_unspecified else {name}
        scheme = "https" if certificate else "http"
        self.url = url.rstrip("/") or f"{scheme}://{f'[{name}]' if ':' in name else name}:{port}"
        self.is_exposed = not (address.is_loopback or certificate or url.startswith("https:"))
        """Whether passwords would cross the network unencrypted."""

    def close(self) -> None:
        self._socket.close()

    @contextlib.contextmanager
    def serving(self, site: Site) -> Iterator[None]:
        """Answer requests, on another thread, until the block ends."""
        settings = uvicorn.Config(
            create_app(site, self.hosts),
            ssl_certfile=self._certificate,
            ssl_keyfile=self._key,
            lifespan="off",
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
            timeout_graceful_shutdown=_CLOSING_SECONDS,
        )
        settings.load()
        logging.getLogger("uvicorn.error").addFilter(_without_secrets)
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=[[self._socket]], name="web", daemon=True)
        thread.start()
        threading.Thread(target=_read_past_days, args=[site], daemon=True).start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join(2 * _CLOSING_SECONDS)


def _without_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = redact(logging.Formatter().format(record)), ()
    record.exc_info = record.exc_text = None
    return True


def _read_past_days(site: Site) -> None:
    """So that the first look at Management is as quick as the next."""
    with contextlib.suppress(FreshlineError):
        for days in PERIODS:
            site.figures.read(site.live.project.now(), days)


def _host_of(url: str) -> str:
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.path in ("", "/"):
            return parts.hostname
    raise UsageError("--url is an address with no path, like https://freshline.example.org.")


def _check_certificate(certificate: Path | None, key: Path | None) -> None:
    if key and not certificate:
        raise UsageError("--key goes with --certificate.")
    if certificate:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        except OSError as error:
            raise UsageError(
                f"The certificate {certificate} and its key cannot be used: {error.strerror}.",
                remedy="Both must be PEM files, and the key must have no passphrase.",
            ) from None
