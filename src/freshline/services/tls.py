"""Verified TLS, with the system's certificate authorities and any private one."""

import ssl
from pathlib import Path

from freshline.errors import FreshlineError


def tls_context(ca_file: Path | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    if ca_file:
        try:
            context.load_verify_locations(ca_file)
        except OSError as error:
            raise FreshlineError(
                f"The ca_file {ca_file} cannot be used: {error.strerror}.",
                remedy="It must be a PEM file that holds the authority's certificate.",
            ) from None
    return context


def certificate_error(where: str, error: ssl.SSLCertVerificationError) -> FreshlineError:
    return FreshlineError(
        f"The certificate of {where} is not trusted: {error.verify_message.rstrip('.')}.",
        remedy="If a private authority signed it, name that one's PEM file as the service's "
        "ca_file.",
    )
