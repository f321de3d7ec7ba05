"""Certificates for origins, parent proxies and clients, made afresh by every run."""

import functools
import ipaddress
import ssl
import tempfile
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from typing import Optional

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM


@dataclass(frozen=True)
class Identity:
    certificate: str
    key: str

    def load_into(self, context: ssl.SSLContext) -> None:
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(self.certificate + self.key)
            file.flush()
            context.load_cert_chain(file.name)


def _identity(certificate: x509.Certificate, key: ec.EllipticCurvePrivateKey) -> Identity:
    private = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return Identity(certificate.public_bytes(PEM).decode(), private.decode())


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name.strip("[]")))
    except ValueError:
        return x509.DNSName(name)


def _common_name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _draft(subject: str, key: ec.EllipticCurvePrivateKey, days: float) -> x509.CertificateBuilder:
    now = datetime.now(timezone.utc)
    return (
        x509.CertificateBuilder()
        .subject_name(_common_name(subject))
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=10))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False)
    )


def _sign(draft: x509.CertificateBuilder, issuer: str, key: ec.EllipticCurvePrivateKey) -> x509.Certificate:
    identifier = x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key())
    return draft.issuer_name(_common_name(issuer)).add_extension(identifier, False).sign(key, hashes.SHA256())


class Authority:
    def __init__(self, name: str = "Test root", days: float = 365) -> None:
        self._name = name
        self._key = ec.generate_private_key(ec.SECP256R1())
        signs_certificates = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        draft = _draft(name, self._key, days).add_extension(x509.BasicConstraints(True, None), True)
        certificate = _sign(draft.add_extension(signs_certificates, True), name, self._key)
        self.identity = _identity(certificate, self._key)
        self.certificate = self.identity.certificate

    def issue(
        self, *names: str, days: float = 30, subject: str = "Test leaf", self_signed: bool = False
    ) -> Identity:
        """A leaf for DNS names or IP addresses. Negative days make one that has expired."""
        key = ec.generate_private_key(ec.SECP256R1())
        draft = _draft(subject, key, days)
        if names:
            draft = draft.add_extension(x509.SubjectAlternativeName(map(_alternative_name, names)), False)
        issuer = (subject, key) if self_signed else (self._name, self._key)
        return _identity(_sign(draft, *issuer), key)


@functools.cache
def trusted_authority() -> Authority:
    """The root that a lab's config trusts."""
    return Authority()


def server_context(
    identity: Identity, alpn: list[str], client_ca: Optional[Authority] = None
) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    identity.load_into(context)
    context.set_alpn_protocols(alpn)
    context.sni_callback = lambda tls, name, _: setattr(tls, "sni", name)
    if client_ca:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=client_ca.certificate)
    return context


def client_context(roots: str, alpn: list[str]) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=roots)
    context.set_ecdh_curve("prime256v1")  # a system's own first choice may cost five times as much
    if alpn:
        context.set_alpn_protocols(alpn)
    return context
