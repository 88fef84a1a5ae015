"""Which certificates are trusted, and what is said of the others."""

import json
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from urllib.parse import urlencode

import pytest
import trustme
import urllib3.connection
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from freshline import Project
from freshline.config.remote import Remote
from freshline.deadline import Deadline
from freshline.errors import FreshlineError
from freshline.services.http import Http
from tests.services.fake_http import FakeServer

PEM = serialization.Encoding.PEM


def status(context, ca_file):
    settings = Remote.model_construct(ca_file=ca_file)
    with FakeServer(context) as server, Http("The service", settings) as client:
        return client.request("GET", server.url, Deadline(60)).status_code


def plain_certificate(name, key, issuer_key, extension):
    """As openssl makes one by default: with no key usage and no key identifiers."""
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        issuer_name=x509.Name.from_rfc4514_string("CN=Authority"),
        subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
        public_key=key.public_key(),
        serial_number=x509.random_serial_number(),
        not_valid_before=now - timedelta(days=1),
        not_valid_after=now + timedelta(days=1),
    )
    signed = builder.add_extension(extension, critical=False).sign(issuer_key, hashes.SHA256())
    return signed.public_bytes(PEM)


@pytest.fixture
def plain_authority(tmp_path):
    """A server's context, and the file of the authority that signed its certificate."""
    root, leaf = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    ca_file, own = tmp_path / "ca.pem", tmp_path / "server.pem"
    ca_file.write_bytes(plain_certificate("Authority", root, root, x509.BasicConstraints(True, 0)))
    names = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    key = leaf.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    own.write_bytes(key + plain_certificate("Server", leaf, root, names))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(own)
    return context, ca_file


def test_a_plain_private_authority_is_trusted(plain_authority, monkeypatch):
    context, ca_file = plain_authority

    def as_in_python_3_13(create=ssl.create_default_context):
        strict = create()
        strict.verify_flags |= ssl.VERIFY_X509_STRICT
        return strict

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    assert status(context, ca_file) == 404
    with pytest.raises(FreshlineError, match="ca_file"):
        status(context, None)


def test_clickhouse_trusts_it_too(plain_authority, tmp_path, monkeypatch):
    def as_in_python_3_13(create=urllib3.connection.create_urllib3_context, **options):
        return create(**options, verify_flags=ssl.VERIFY_X509_STRICT)

    def is_reached(**options):
        with FakeServer(context) as server:
            place = server.url.replace("https", "clickhouse")
            url = f"{place}/dw?{urlencode({'secure': 'true', **options})}"
            text = json.dumps({"warehouse": url, "tables": {"t": {"sql": "select 1"}}})
            (tmp_path / "freshline.yaml").write_text(text)
            with Project(tmp_path / "freshline.yaml") as project, pytest.raises(FreshlineError):
                project.query("select 1")
            return bool(server.requests)

    context, ca_file = plain_authority
    monkeypatch.setattr(urllib3.connection, "create_urllib3_context", as_in_python_3_13)
    assert is_reached(ca_cert=ca_file) and not is_reached()


@pytest.mark.parametrize(
    ("name", "options", "remedy"),
    [
        ("bi.example.org", {}, "the name that its certificate has"),
        ("127.0.0.1", {"not_after": datetime(2020, 1, 1)}, "Have it renewed"),
    ],
)
def test_ca_file_is_not_advised_where_it_cannot_help(tmp_path, name, options, remedy):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name, **options).configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with pytest.raises(FreshlineError, match=remedy) as caught:
        status(context, tmp_path / "ca.pem")
    assert "ca_file" not in str(caught.value)
