"""The options of `iqduel perturb` and `iqduel screen` that go to the services."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any

from typer import Option

from iqduel.cli.options import numbers, split_names
from iqduel.signals.channel import Channel


@dataclass(frozen=True)
class Attacking:
    attack: Annotated[
        str | None,
        Option(
            help="awfgs-mifgsm (the default), fgsm, i-fgsm, bim, mi-fgsm, pgd, "
            "cw, deepfool or noise."
        ),
    ] = None
    psr_db: Annotated[
        float | None, Option(help="The budget over each frame's power; -10 by default.")
    ] = None
    pnr_db: Annotated[float | None, Option(help="The budget over the noise power.")] = None
    epsilon: Annotated[
        float | None, Option(help="The budget as a radius, at the file's scale.")
    ] = None
    snr_db: Annotated[float | None, Option(help="The SNR that --pnr-db refers to.")] = None
    noise_free: Annotated[
        bool, Option("--noise-free", help="For --pnr-db: a transmitter's frames.")
    ] = False
    norm: Annotated[str | None, Option(help="linf or l2.")] = None
    seed: Annotated[int | None, Option(min=0, help="The same seed gives the same result.")] = None
    target: Annotated[str | None, Option(help="The class to reach.")] = None
    ensemble: Annotated[str | None, Option(help="More models to fool at once: A,B.")] = None
    steps: Annotated[int | None, Option(help="Gradient steps in each try.")] = None
    step_size: Annotated[float | None, Option(help="As a share of the budget's radius.")] = None
    momentum: Annotated[float | None, Option(help="From 0 to 1.")] = None
    restarts: Annotated[int | None, Option(help="Tries in all.")] = None
    neighbours: Annotated[int | None, Option(help="AWFGS: N.")] = None
    neighbourhood: Annotated[float | None, Option(help="AWFGS: beta.")] = None
    feature_loss: Annotated[str | None, Option(help="AWFGS: importance, distance or norm.")] = None
    p_norm: Annotated[float | None, Option(help="AWFGS: p.")] = None
    whitening_taps: Annotated[int | None, Option(help="AWFGS: 0 turns whitening off.")] = None
    whitening_step: Annotated[float | None, Option(help="AWFGS: the whitening filter's step.")] = (
        None
    )
    confidence: Annotated[float | None, Option(help="C&W: logits past the boundary.")] = None
    search_steps: Annotated[int | None, Option(help="C&W: rounds of the search.")] = None
    overshoot: Annotated[float | None, Option(help="DeepFool: share of each step added.")] = None
    candidates: Annotated[int | None, Option(help="DeepFool: classes considered.")] = None
    over_the_air: Annotated[bool, Option("--over-the-air", help="Survive a channel.")] = False
    max_phase_rad: Annotated[float | None, Option(help="The channel's carrier phase.")] = None
    max_carrier_offset_hz: Annotated[float | None, Option(help="The channel's carrier offset.")] = (
        None
    )
    max_timing_offset_samples: Annotated[
        float | None, Option(help="The channel's timing offset.")
    ] = None
    max_echo_gain: Annotated[float | None, Option(help="The channel's second path.")] = None
    listener_snr_db: Annotated[float | None, Option(help="The channel's SNR.")] = None
    filter_hz: Annotated[str | None, Option(help="The listener's filter: LOW:HIGH.")] = None
    channel_draws: Annotated[int | None, Option(help="Channels in each step.")] = None
    link_protection_db: Annotated[float | None, Option(help="Hold-down over your own signal.")] = (
        None
    )
    band_hz: Annotated[
        str | None, Option(help="Confine the perturbation: LOW:HIGH, or a width.")
    ] = None
    peak_limit: Annotated[float | None, Option(help="The largest I or Q to output.")] = None
    against_guard: Annotated[bool, Option("--against-guard", help="Attack the guard too.")] = False
    false_alarm: Annotated[float | None, Option(help="The rate at which that guard runs.")] = None

    def keywords(self) -> dict[str, Any]:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        for name in given.keys() & {"band_hz", "filter_hz"}:
            edges = numbers(given[name], f"--{name.replace('_', '-')}")
            given[name] = tuple(edges) if len(edges) > 1 else (-edges[0] / 2, edges[0] / 2)
        channel = {
            n: given.pop(n) for n in list(given) if n.startswith(("max_", "listener_", "filter_"))
        }
        if channel:
            given["channel"] = Channel(
                **{n.removeprefix("listener_"): v for n, v in channel.items()}
            )
        return given | {"ensemble": split_names(self.ensemble)}


@dataclass(frozen=True)
class Screening:
    policy: Annotated[str | None, Option(help="learned (the default) or paper.")] = None
    false_alarm: Annotated[
        float | None, Option(help="The share of clean input flagged; 0.05 by default.")
    ] = None
    norm: Annotated[str | None, Option(help="For the paper policy: l1, l2 or linf.")] = None

    def keywords(self) -> dict[str, Any]:
        return asdict(self)
