"""A container's health check: `python -m iqduel_services.serving.probe HOST:PORT`.

It runs every few seconds, so it imports gRPC and nothing else. TLS is set as for the client.
"""

import os
import sys
from pathlib import Path

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc


def is_serving(address: str) -> bool:
    files = [os.environ.get(f"IQDUEL_TLS_{part}") for part in ("CA", "KEY", "CERT")]
    if files[0]:
        pems = (Path(file).read_bytes() if file else None for file in files)
        channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(*pems))
    else:
        channel = grpc.insecure_channel(address)
    with channel:
        try:
            answer = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(), 3)
        except grpc.RpcError:
            return False
    return answer.status == health_pb2.HealthCheckResponse.SERVING


if __name__ == "__main__":
    sys.exit(not is_serving(sys.argv[1]))
