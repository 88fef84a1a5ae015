"""The driver's arguments for a URL."""

import ssl
from typing import Any

from freshline.config.urls import DatabaseUrl
from freshline.databases.database import Access
from freshline.errors import FreshlineError, suggest

_TLS_MODES = ("disabled", "preferred", "required", "verify_ca", "verify_identity")
_OPTIONS = (
    *("ssl_mode", "ssl_ca", "ssl_cert", "ssl_key", "unix_socket", "charset"),
    *("allow_public_key_retrieval", "enable_cleartext_plugin"),
)


def arguments(url: DatabaseUrl, access: Access) -> dict[str, Any]:
    options = {name.lower().replace("-", "_"): value for name, value in url.options.items()}
    if unknown := next((name for name in options if name not in _OPTIONS), None):
        raise FreshlineError(
            f"The URL of {access.label} has an unknown option '{unknown}'."
            + suggest(unknown, _OPTIONS)
        )
    default = "verify_identity" if "ssl_ca" in options else "preferred"
    mode = options.get("ssl_mode", default).lower()
    if mode not in _TLS_MODES:
        raise FreshlineError(f"'{mode}' is not an ssl_mode.{suggest(mode, _TLS_MODES)}")
    switches = {
        name: options.get(name, "").lower() in ("true", "yes", "1") for name in _OPTIONS[-2:]
    }
    is_plain = mode == "disabled" or "unix_socket" in options
    return switches | {
        "host": url.host,
        "port": url.port or 0,
        "database": url.database or None,
        "user": url.user or None,
        "password": url.password.encode(),
        "unix_socket": options.get("unix_socket"),
        "ssl": None if is_plain else _tls(mode, options, access),
        "tls_is_optional": mode == "preferred",
        "program_name": "freshline",
        "autocommit": True,
        "conv": {},
        "use_unicode": False,
    }


def _tls(mode: str, options: dict[str, str], access: Access) -> ssl.SSLContext:
    try:
        if mode.startswith("verify"):
            context = ssl.create_default_context(cafile=options.get("ssl_ca"))
            context.check_hostname = mode == "verify_identity"
            # The certificates that MySQL makes for itself fail what Python 3.13 adds by default.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        else:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if "ssl_cert" in options:
            context.load_cert_chain(options["ssl_cert"], options.get("ssl_key"))
    except OSError as error:
        raise FreshlineError(
            f"A certificate that the URL of {access.label} names cannot be read: {error}"
        ) from error
    return context
