"""Where the servers listen, and with what certificates."""

import errno
import ipaddress
import socket
from dataclasses import dataclass
from pathlib import Path

import grpc

from iqduel.errors import InvalidInput, Unavailable


@dataclass(frozen=True)
class Exposure:
    """Who can reach the servers. Anything but loopback needs TLS, or `insecure`."""

    host: str = "127.0.0.1"
    insecure: bool = False
    cert: Path | None = None
    key: Path | None = None
    client_ca: Path | None = None

    def __post_init__(self) -> None:
        if bool(self.cert) != bool(self.key) or (self.client_ca and not self.cert):
            raise InvalidInput("TLS needs both --cert and --key, and --client-ca needs TLS")
        try:
            address = ipaddress.ip_address(self.host.replace("localhost", "127.0.0.1"))
        except ValueError:
            raise InvalidInput(f"--host takes an IP address; got {self.host!r}") from None
        if not (address.is_loopback or self.cert or self.insecure):
            raise InvalidInput(
                f"{self.host} can be reached from other machines: "
                "give --cert and --key for TLS, or --insecure to serve without it"
            )

    def address(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

    def check_free(self, port: int) -> None:
        """gRPC does not say why it cannot bind, so ask the system first."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            socket.create_server((self.host, port), family=family).close()
        except OSError as error:
            reason = "the port is in use" if error.errno == errno.EADDRINUSE else error.strerror
            raise Unavailable(f"cannot listen on {self.address(port)}: {reason}") from None

    def credentials(self) -> grpc.ServerCredentials | None:
        if not (self.cert and self.key):
            return None
        client_ca = self.client_ca.read_bytes() if self.client_ca else None
        pair = self.key.read_bytes(), self.cert.read_bytes()
        return grpc.ssl_server_credentials([pair], client_ca, require_client_auth=bool(client_ca))
