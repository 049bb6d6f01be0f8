"""Sets a generator's training up, from a transmitter's waveform and the models that listen."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.frames import Array
from iqduel.generator_card import GeneratorCard
from iqduel.link.cost import DEFAULT_MAX_LINK_LOSS_DB
from iqduel.link.listener import SNR_DB, Listener, own_ratio
from iqduel.link.waveform import Waveform
from iqduel_services.models.classifiers import FEATURE_LAYER
from iqduel_services.models.generator import Generator
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.model import Model
from iqduel_services.training.fit import Run
from iqduel_services.training.generator import train_generator
from iqduel_services.training.generator_settings import Opponent


@dataclass(frozen=True)
class Transmitter:
    """What its owner says of it, and asks of its generator. Samples are the waveform's own."""

    label: str
    sample_rate_hz: float | None = None
    symbol_rate_hz: float | None = None
    hops_hz: tuple[float, ...] = ()
    dwell_samples: int | None = None
    max_link_loss_db: float = DEFAULT_MAX_LINK_LOSS_DB
    listener_snr_db: float = SNR_DB
    max_carrier_offset_hz: float | None = None
    steps: int = 2500
    seed: int = 0

    def __post_init__(self) -> None:
        if not 0.05 <= self.max_link_loss_db <= 20:
            raise InvalidInput(
                f"max_link_loss_db must be between 0.05 and 20; got {self.max_link_loss_db:g}"
            )
        if bool(self.hops_hz) != bool(self.dwell_samples):
            raise InvalidInput("a hopper needs both its frequencies and its dwell")
        in_hz = self.symbol_rate_hz, self.hops_hz, self.max_carrier_offset_hz
        if any(in_hz) and not self.sample_rate_hz:
            raise InvalidInput("settings in hertz need the waveform's sample rate")


def trained_generator(
    run: Run, transmitter: Transmitter, samples: Array, listeners: dict[str, Model]
) -> Generator:
    """`listeners` are by `NAME@VERSION`."""
    if not np.isfinite(samples).all():
        raise InvalidInput(f"sample {int(np.isfinite(samples).argmin()):,} is NaN or infinity")
    samples = samples / max(np.abs(samples).max(), np.float32(1e-37))
    rate, symbol_rate = transmitter.sample_rate_hz, transmitter.symbol_rate_hz
    symbol_samples = rate / symbol_rate if rate and symbol_rate else None
    waveform = Waveform.of(samples, transmitter.label, symbol_samples)
    opponents, hops = [], (transmitter.hops_hz, transmitter.dwell_samples)
    for name, model in listeners.items():
        if (label := model.card.class_named(transmitter.label)) is None:
            known = ", ".join(model.card.classes)
            raise InvalidInput(f"{name} has no class {transmitter.label[:80]!r}, only {known}")
        listener = replace(
            Listener.of(model.card, waveform, rate, *hops, transmitter.max_carrier_offset_hz),
            snr_db=transmitter.listener_snr_db,
        )
        opponents.append(Opponent(FastClassifier(model), listener, model.card.classes.index(label)))
        if witness := model.guard_networks.get("witness"):
            own = FastClassifier(Model(replace(model.card, feature_layer=FEATURE_LAYER), witness))
            opponents.append(opponents[-1]._replace(classifier=own, is_witness=True))
    if not transmitter.hops_hz and all(own_ratio(m.card, waveform) for m in listeners.values()):
        rate = None  # Its listeners go by the symbols, so it suits any sample rate.
    limit, recipe = transmitter.max_link_loss_db, asdict(transmitter)
    card = GeneratorCard(label or "", waveform, rate, tuple(listeners), limit, recipe=recipe)
    return train_generator(run, card, samples, opponents, transmitter.steps)
