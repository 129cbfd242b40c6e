"""The operator's Kafka settings, which are librdkafka's, as Faust and aiokafka take them."""

import ssl
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from faust.auth import Credentials, SASLCredentials, SSLCredentials

from perennial.core.errors import PerennialError

_MECHANISMS = "PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"
_CARRIED_OVER = {
    "sasl.mechanism",
    "sasl.password",
    "sasl.username",
    "ssl.ca.location",
    "ssl.ca.pem",
    "ssl.certificate.location",
    "ssl.cipher.suites",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.location",
    "ssl.key.password",
}


def credentials_from(config: Mapping[str, Any]) -> Credentials | None:
    """Refuses what it cannot carry over, since to go without might check less than the operator asked."""
    protocol = config.get("security.protocol", "plaintext").lower()
    if protocol == "plaintext":
        return None
    mechanism = config.get("sasl.mechanism", "GSSAPI")
    if protocol.startswith("sasl") and mechanism not in _MECHANISMS:
        raise PerennialError(
            f"The supervisor cannot log in to Kafka with sasl.mechanism={mechanism}. "
            f"Give it a login for one of {', '.join(_MECHANISMS)}, or a client certificate."
        )
    if others := {name for name in config if name.startswith(("ssl.", "sasl."))} - _CARRIED_OVER:
        raise PerennialError(
            f"The supervisor reads Kafka with aiokafka, which has nothing like {', '.join(sorted(others))}. "
            f"It takes {', '.join(sorted(_CARRIED_OVER))}."
        )
    context = _tls(config) if protocol.endswith("ssl") else None
    if protocol == "ssl":
        return SSLCredentials(context)
    login = config.get("sasl.username"), config.get("sasl.password")
    return SASLCredentials(username=login[0], password=login[1], ssl_context=context, mechanism=mechanism)


def _tls(config: Mapping[str, Any]) -> ssl.SSLContext:
    authorities = config.get("ssl.ca.location", "probe")
    where = (
        {} if authorities == "probe" else {"capath" if Path(authorities).is_dir() else "cafile": authorities}
    )
    try:
        context = ssl.create_default_context(cadata=config.get("ssl.ca.pem"), **where)
        if certificate := config.get("ssl.certificate.location"):
            # With no password at all, OpenSSL would ask for one at the terminal.
            context.load_cert_chain(
                certificate, config.get("ssl.key.location"), config.get("ssl.key.password", "")
            )
        if ciphers := config.get("ssl.cipher.suites"):
            context.set_ciphers(ciphers)
    except OSError as error:
        raise PerennialError(f"The supervisor cannot use the ssl.* settings for Kafka: {error}.") from None
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Python's default from 3.13 on, but not librdkafka's.
    context.check_hostname = config.get("ssl.endpoint.identification.algorithm", "https").lower() != "none"
    if config.get("enable.ssl.certificate.verification", "true").lower() in ("false", "f", "0"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context
