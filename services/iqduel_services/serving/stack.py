"""Runs any of the three services in one process."""

import asyncio
import gc
import json
import logging
import signal
import sys
from contextlib import AsyncExitStack
from pathlib import Path

import prometheus_client
import tensorflow as tf

from iqduel.rpc.connection import Connection, Tls, default_address
from iqduel.rpc.predict import PredictClient
from iqduel.scratch import Scratch
from iqduel_services.models.publishing import install_bundled
from iqduel_services.models.store import Store
from iqduel_services.serving.classifier import ClassifierServicer
from iqduel_services.serving.exposure import Exposure
from iqduel_services.serving.guard import GuardServicer
from iqduel_services.serving.logs import log, start_logging
from iqduel_services.serving.perturbation import PerturbationServicer
from iqduel_services.serving.server import DRAIN_S, Server
from iqduel_services.serving.work import WorkQueue


def _log_damage(folder: Path, why: str) -> None:
    log("folder passed over", logging.WARNING, folder=str(folder), reason=why)


def devices() -> list[str]:
    """TensorFlow falls back to the CPU in silence if it cannot load a CUDA library."""
    return [gpu.name for gpu in tf.config.list_physical_devices("GPU")] or ["CPU"]


async def run_stack(
    root: Path,
    ports: dict[str, int],
    exposure: Exposure,
    metrics_port: int | None,
    *,
    batching: bool,
    private: bool,
) -> None:
    """Serves until SIGTERM or SIGINT, then drains.

    A `private` stack opens no port. It prints the addresses of its sockets as a line of JSON, and
    stops when its input closes.
    """
    start_logging()
    log("starting", devices=devices())
    store = Store(root, _log_damage)
    install_bundled(store)
    gc.collect()
    gc.freeze()  # What is left lives for good, and need not slow each later collection.
    stop, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    if metrics_port:
        prometheus_client.start_http_server(metrics_port, exposure.host)

    addresses: dict[str, str] = {}
    classifier = Connection(
        "classifier", default_address("classifier"), None if private else Tls.from_environment()
    )
    async with AsyncExitStack() as running:  # Stops in reverse, so the guard drains first.
        if private or {"classifier", "guard"} <= ports.keys():
            sockets = running.enter_context(Scratch(Path("/tmp")))  # Their paths must be short.
        for service, port in ports.items():
            server, queue = Server(service), WorkQueue(service, batching=batching)
            address = (
                server.add_socket(sockets / service) if private else server.add_port(exposure, port)
            )
            running.push_async_callback(asyncio.to_thread, queue.close)
            servicer: ClassifierServicer | PerturbationServicer | GuardServicer
            if service == "classifier":
                servicer = ClassifierServicer(store, queue)
                if "guard" in ports:  # It needs neither the network nor a certificate of its own.
                    classifier = Connection(service, server.add_socket(sockets / "for-the-guard"))
            elif service == "perturbation":
                servicer = PerturbationServicer(store, queue)
            else:
                servicer = GuardServicer(store, queue, PredictClient(classifier))
            await server.start(servicer.add_to(server.grpc))
            running.push_async_callback(server.drain, 0 if private else DRAIN_S)
            addresses[service] = address
            log("listening", service=service, address=address, tls=bool(exposure.cert))

        if private:
            loop.add_reader(sys.stdin, stop.set)  # Its owner never writes, so this is the end.
            print(json.dumps(addresses), flush=True)
        await stop.wait()
        loop.remove_reader(0)
        log("draining")
