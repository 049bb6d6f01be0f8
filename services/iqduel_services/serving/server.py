"""A gRPC server on one port, with health, reflection and optional TLS."""

from collections.abc import Sequence
from pathlib import Path

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from iqduel.errors import Unavailable
from iqduel.rpc.wire import MAX_MESSAGE_BYTES
from iqduel_services.serving.exposure import Exposure
from iqduel_services.serving.intake import FLOW_CONTROL, Intake

DRAIN_S = 20.0
_OPTIONS = [
    ("grpc.so_reuseport", 0),  # Or a second server would share the port in silence.
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_concurrent_streams", 1024),
    ("grpc.max_connection_age_ms", 60_000),  # Clients look up new replicas only on reconnecting.
    *FLOW_CONTROL,
]


class Server:
    """Give it somewhere to listen, add servicers to `grpc`, and then `start`."""

    def __init__(self, service: str) -> None:
        self.grpc = grpc.aio.server(options=_OPTIONS, interceptors=[Intake(service)])
        self._health = health.aio.HealthServicer()

    def add_port(self, exposure: Exposure, port: int) -> str:
        """Returns its address."""
        address, credentials = exposure.address(port), exposure.credentials()
        try:
            if credentials:
                return exposure.address(self.grpc.add_secure_port(address, credentials))
            return exposure.address(self.grpc.add_insecure_port(address))
        except RuntimeError:
            cause = "check the certificate and key" if credentials else "the port is in use"
            raise Unavailable(f"cannot listen on {address}: {cause}") from None

    def add_socket(self, path: Path) -> str:
        """Returns its address. Whoever may enter its folder can call it."""
        self.grpc.add_insecure_port(address := f"unix:{path}")
        return address

    async def start(self, services: Sequence[str]) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self.grpc)
        names = [*services, health.SERVICE_NAME, reflection.SERVICE_NAME]
        reflection.enable_server_reflection(names, self.grpc)
        for name in ("", *services):
            await self._health.set(name, health_pb2.HealthCheckResponse.SERVING)
        await self.grpc.start()

    async def drain(self, grace_s: float = DRAIN_S) -> None:
        """Refuses new calls, and lets open ones finish."""
        await self._health.enter_graceful_shutdown()
        await self.grpc.stop(grace_s)
