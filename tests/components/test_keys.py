"""Keys and authorities that others have made."""

from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from wherry.pki.keyring import Keyring
from wherry.pki.tokens import TokenSigner

PEM = serialization.Encoding.PEM


def text_of(key):
    return key.private_bytes(PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())


def test_tokens_of_an_earlier_key_hold_once_it_is_accepted():
    earlier = rsa.generate_private_key(65537, 2048)
    token, signer = (
        TokenSigner(text_of(earlier)).sign({"sub": "me"}),
        TokenSigner(text_of(ec.generate_private_key(ec.SECP384R1()))),
    )
    assert signer.verified(token) is None

    signer.also_accept(earlier.public_key().public_bytes(PEM, serialization.PublicFormat.SubjectPublicKeyInfo))

    assert signer.verified(token) == signer.verified(signer.sign({"sub": "me"})) == {"sub": "me"}
    assert [key["alg"] for key in signer.key_set()["keys"]] == ["ES384", "RS256"]
    with pytest.raises(ValueError, match="no key"):
        signer.also_accept(b"words")


def test_an_adopted_authority_stays_as_it_is_and_its_certificates_name_its_own_identifier():
    key, name, now = rsa.generate_private_key(65537, 2048), x509.Name.from_rfc4514_string("CN=ca"), datetime.now(UTC)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(days=1))
    theirs = builder.add_extension(x509.SubjectKeyIdentifier(b"odd"), critical=False).sign(key, hashes.SHA256())
    (keyring := Keyring()).adopt(theirs.public_bytes(PEM) + text_of(key))

    issued = x509.load_pem_x509_certificate(keyring.authority().for_server("web", ["web"]).certificate)

    issued.verify_directly_issued_by(theirs)
    assert issued.extensions.get_extension_for_class(x509.AuthorityKeyIdentifier).value.key_identifier == b"odd"
    assert keyring.bundle() == theirs.public_bytes(PEM)
