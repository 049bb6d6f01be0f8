"""A channel to one service's replicas, and the rule for trying again."""

import json
import os
import random
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import grpc

from iqduel.errors import InvalidInput, Overloaded, Unavailable
from iqduel.rpc import status
from iqduel.rpc.wire import MAX_MESSAGE_BYTES

T = TypeVar("T")

PORTS = {"classifier": 8500, "perturbation": 8510, "guard": 8520}
_OUTAGE_PATIENCE_S = 2.0
_OPTIONS = [
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.max_receive_message_length", 2 * MAX_MESSAGE_BYTES),
    ("grpc.enable_http_proxy", 0),  # Frames go to the address given, whatever http_proxy says.
]


@dataclass(frozen=True)
class Tls:
    """PEM files: the authority that signed the servers and, if they ask, our own certificate."""

    ca: Path
    cert: Path | None = None
    key: Path | None = None

    @classmethod
    def from_environment(cls) -> "Tls | None":
        ca, cert, key = (os.environ.get(f"IQDUEL_TLS_{part}") for part in ("CA", "CERT", "KEY"))
        if not ca and (cert or key):
            raise InvalidInput("IQDUEL_TLS_CERT and IQDUEL_TLS_KEY need IQDUEL_TLS_CA")
        return (
            cls(Path(ca), Path(cert) if cert else None, Path(key) if key else None) if ca else None
        )

    def credentials(self) -> grpc.ChannelCredentials:
        if bool(self.cert) != bool(self.key):
            raise InvalidInput("a client certificate and its key go together")
        try:
            parts = [Path(p).read_bytes() if p else None for p in (self.ca, self.key, self.cert)]
        except OSError as error:
            raise InvalidInput(f"cannot read {error.filename}: {error.strerror}") from None
        return grpc.ssl_channel_credentials(*parts)


def default_address(service: str) -> str:
    return os.environ.get(f"IQDUEL_{service.upper()}") or f"127.0.0.1:{PORTS[service]}"


class Connection:
    """Spreads calls over all that `address` resolves to. Safe across threads."""

    def __init__(self, service: str, address: str, tls: Tls | None = None) -> None:
        self.service, self.address = service, address
        self._target = f"ipv4:{address}" if "," in address and "ipv" not in address else address
        self._credentials = tls.credentials() if tls else None
        self.channel: grpc.Channel = self._open(grpc)

    def open_async(self) -> grpc.aio.Channel:
        """Another channel to the same replicas, for the running event loop."""
        return self._open(grpc.aio)

    def _open(self, api: Any) -> Any:
        if self._credentials:
            return api.secure_channel(self._target, self._credentials, _OPTIONS)
        return api.insecure_channel(self._target, _OPTIONS)

    def call(
        self, method: "grpc.UnaryUnaryMultiCallable[Any, T]", request: Any, timeout_s: float
    ) -> T:
        """One attempt, which fails with an `iqduel.Error`."""
        try:
            return method(request, timeout=timeout_s)
        except grpc.RpcError as failure:
            raise status.error_of(failure, self.service, self.address) from None


class Patience:
    """Waits between attempts, with jitter: through overload for long, through an outage briefly."""

    def __init__(self, timeout_s: float) -> None:
        self._deadline = time.monotonic() + timeout_s
        self._outage_s = 0.0
        self._pause_s = 0.01

    @property
    def left_s(self) -> float:
        return self._deadline - time.monotonic()

    def wait_or_raise(self, error: Unavailable) -> None:
        self._pause_s = min(2 * self._pause_s, 0.5)
        pause_s = self._pause_s * random.uniform(0.5, 1.5)
        if isinstance(error, Overloaded):
            pause_s += error.retry_after_s
        else:
            self._outage_s += pause_s
        if self._outage_s > _OUTAGE_PATIENCE_S or pause_s > self.left_s:
            raise error
        time.sleep(pause_s)


def retrying(attempt: Callable[[float], T], timeout_s: float) -> T:
    """Calls `attempt(seconds_left)` until it is served. Services keep no state, so this is safe."""
    patience = Patience(timeout_s)
    while True:
        try:
            return attempt(patience.left_s)
        except Unavailable as error:
            patience.wait_or_raise(error)
