"""`iqduel serve`."""

import asyncio
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from iqduel.cli.options import StoreOption, store_path
from iqduel.errors import InvalidInput, Unavailable
from iqduel.rpc.connection import PORTS
from iqduel_services.commands import load_tensorflow, open_store
from iqduel_services.cpu import keep_freed_memory, run_ops_in_the_calling_thread
from iqduel_services.serving.exposure import Exposure
from iqduel_services.serving.logs import kept_only_on_failure


def _port(service: str) -> object:
    return Option(
        envvar=f"IQDUEL_{service.upper()}_PORT", min=0, max=65535, help="0 picks a free one."
    )


def serve(
    services: Annotated[
        list[str] | None, Argument(help="classifier, perturbation or guard. All three by default.")
    ] = None,
    store: StoreOption = None,
    host: Annotated[
        str, Option(envvar="IQDUEL_HOST", help="The IP address to listen on.")
    ] = "127.0.0.1",
    classifier_port: Annotated[int, _port("classifier")] = PORTS["classifier"],
    perturbation_port: Annotated[int, _port("perturbation")] = PORTS["perturbation"],
    guard_port: Annotated[int, _port("guard")] = PORTS["guard"],
    metrics_port: Annotated[
        int | None,
        Option(envvar="IQDUEL_METRICS_PORT", min=1, max=65535, help="Serve Prometheus metrics."),
    ] = None,
    cert: Annotated[
        Path | None, Option(envvar="IQDUEL_CERT", help="The servers' TLS certificate.")
    ] = None,
    key: Annotated[Path | None, Option(envvar="IQDUEL_KEY", help="Its private key.")] = None,
    client_ca: Annotated[
        Path | None,
        Option(envvar="IQDUEL_CLIENT_CA", help="Require client certificates signed by this."),
    ] = None,
    insecure: Annotated[
        bool, Option("--insecure", envvar="IQDUEL_INSECURE", help="Allow any --host without TLS.")
    ] = False,
    batching: Annotated[
        bool, Option(envvar="IQDUEL_BATCHING", help="Join callers' frames.")
    ] = True,
    gpu: Annotated[
        bool, Option("--gpu", envvar="IQDUEL_GPU", help="Stop unless TensorFlow finds a GPU.")
    ] = False,
    private_log: Annotated[Path | None, Option(hidden=True)] = None,
) -> None:
    """Run the services until interrupted."""
    ports = {"classifier": classifier_port, "perturbation": perturbation_port, "guard": guard_port}
    if unknown := set(services or ()) - set(ports):
        raise InvalidInput(f"unknown service {min(unknown)!r}; choose from {', '.join(ports)}")
    ports = {name: port for name, port in ports.items() if name in (services or ports)}
    if private := bool(private_log):  # For `iqduel.local`, whatever the environment says.
        ports, exposure, metrics_port = dict.fromkeys(ports, 0), Exposure(), None
    else:
        exposure = Exposure(host, insecure, cert, key, client_ca)
    for port in filter(None, (*ports.values(), metrics_port)):
        exposure.check_free(port)

    keep_freed_memory()
    load_tensorflow()
    run_ops_in_the_calling_thread()
    from iqduel_services.serving.stack import devices, run_stack

    if gpu and devices() == ["CPU"]:
        raise Unavailable(
            "a GPU was asked for, and TensorFlow finds none. Check nvidia-smi, and that "
            "tensorflow[and-cuda] is installed"
        )
    with kept_only_on_failure(private_log) if private_log else nullcontext():
        asyncio.run(
            run_stack(
                store_path(store), ports, exposure, metrics_port, batching=batching, private=private
            )
        )


def init_store(store: StoreOption = None) -> None:
    """Export the bundled models into the store, for TensorFlow Serving to load."""
    load_tensorflow()
    from iqduel_services.models.publishing import install_bundled

    install_bundled(models := open_store(store))
    print(f"{models.root} holds {', '.join(models.names())}")
