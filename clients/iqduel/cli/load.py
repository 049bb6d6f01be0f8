"""`iqduel load`."""

from typing import Annotated

from typer import Argument, Exit, Option

from iqduel.cli import options as opt
from iqduel.cli.options import Stack, expanded
from iqduel.cli.printing import print_json, print_table
from iqduel.load.runner import LoadSchedule, run_load
from iqduel.load.workloads import workload_for


@expanded
def load(
    service: Annotated[str, Argument(help="classifier, perturbation or guard.")],
    stack: Stack,
    model: opt.Model = "fixed-cnn",
    batch: Annotated[int, Option(min=1, max=1024, help="Frames in each call.")] = 1,
    concurrency: Annotated[int, Option(help="Callers, or streams.")] = LoadSchedule.concurrency,
    rate: Annotated[
        float | None, Option(help="Calls a second, whether or not they are answered.")
    ] = None,
    stream: Annotated[bool, Option("--stream", help="Use the streaming call.")] = False,
    duration: Annotated[float, Option(help="Seconds to measure.")] = LoadSchedule.duration_s,
    warm_up: Annotated[float, Option(help="Seconds of load before that.")] = LoadSchedule.warm_up_s,
    timeout: Annotated[
        float, Option(help="Each call's deadline, in seconds.")
    ] = LoadSchedule.timeout_s,
    attack: Annotated[str, Option(help="For the perturbation service.")] = "pgd",
    as_json: opt.Json = False,
) -> None:
    """Measure a service's throughput and latency. Fails if a reply is wrong, or none comes."""
    schedule = LoadSchedule(duration, warm_up, concurrency, rate, stream, timeout)
    with stack.open() as duel:
        workload = workload_for(duel, service, model, batch, attack)
        figures = {"service": service, **run_load(duel.connections[service], workload, schedule)}
    if as_json:
        print_json(figures)
    else:
        print_table(
            [name.replace("_per_", "/").replace("_", " ") for name in figures],
            [list(figures.values())],
        )
    if "WRONG_REPLY" in figures["errors"] or not figures["frames_per_s"]:
        raise Exit(1)
