"""Network addresses, TLS, and the gRPC settings that both ends of a connection share."""

import ipaddress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from parkpet.method.errors import ParkpetError

if TYPE_CHECKING:
    import grpc

MAX_MESSAGE_BYTES = 128 << 20
CHUNK_BYTES = 1 << 20
ERROR_DOMAIN = "parkpet"
OF_PRIOR = {"scan": "prior"}
"""The metadata of a refusal that is about the prior scan."""
OTHER_MODELS = "OTHER_MODELS"
"""The reason given when a request pins a digest that the server does not have."""
AUDIT_ID_KEY = "parkpet-audit-id"
"""In a failed call's trailing metadata."""

CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Scans go to the address that was given, never through a proxy set in the environment.
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_reconnect_backoff_ms", 2000),
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.dns_min_time_between_resolutions_ms", 2000),
)


@dataclass(frozen=True)
class Address:
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        host, _, port = text.rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise ValueError(f"Expected HOST:PORT, such as 127.0.0.1:50051, but got {text!r}.")
        return cls(host, int(port))

    @classmethod
    def parse_all(cls, text: str) -> tuple[Self, ...]:
        """One address, or several with commas between them."""
        return tuple(cls.parse(part.strip()) for part in text.split(","))

    @property
    def bare_host(self) -> str:
        """Without the brackets of an IPv6 address."""
        return self.host.strip("[]")

    @property
    def is_loopback(self) -> bool:
        try:
            return ipaddress.ip_address(self.bare_host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


@dataclass(frozen=True)
class Tls:
    """One end's PEM files. They are checked here, since gRPC says little about a bad one."""

    ca: Path | None = None
    """Who signs the other end's certificate. Without it, a client trusts the public authorities
    and a server asks for no certificate."""
    cert: Path | None = None
    key: Path | None = None

    def __post_init__(self) -> None:
        self.check()

    def check(self) -> None:
        import ssl

        if (self.cert is None) != (self.key is None):
            raise ParkpetError("A TLS certificate and its key go together. Give both.")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        try:
            if self.ca:
                context.load_verify_locations(self.ca)
        except OSError:
            raise ParkpetError(
                f"{self.ca} holds no certificate that can be read. Give a PEM file."
            ) from None
        try:
            if self.cert:
                context.load_cert_chain(self.cert, self.key, password="")
        except OSError:
            raise ParkpetError(
                f"{self.cert} and {self.key} cannot be read as a certificate and its key. "
                "Give PEM files, and a key with no passphrase."
            ) from None

    def read(self) -> tuple[bytes | None, bytes | None, bytes | None]:
        """The authority, the key and the certificate, as the files hold them now."""
        ca, key, cert = (
            Path(p).read_bytes() if p else None for p in (self.ca, self.key, self.cert)
        )
        return ca, key, cert


def channel_credentials(tls: Tls) -> "grpc.ChannelCredentials":
    """For `grpc.secure_channel` and `grpc.aio.secure_channel`."""
    import grpc

    return grpc.ssl_channel_credentials(*tls.read())
