"""Sets a generator's training up, from a transmitter's waveform and the models that listen."""

from dataclasses import asdict, dataclass, replace

import numpy as np

from iqduel.card import Card
from iqduel.errors import InvalidInput
from iqduel.frames import Array
from iqduel.generator_card import GeneratorCard
from iqduel.link.cost import DEFAULT_MAX_LINK_LOSS_DB
from iqduel.link.waveform import Waveform
from iqduel.signals.listener import SNR_DB, Listener
from iqduel_services.models.classifiers import FEATURE_LAYER
from iqduel_services.models.generator import Generator
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.model import Model
from iqduel_services.training.fit import Run
from iqduel_services.training.generator import Opponent, train_generator

_LOBE_A_SPREAD = 3.6
"""A main lobe's width, in standard deviations of its spectrum."""
_MAX_RATIO = 64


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
    opponents = []
    for name, model in listeners.items():
        if (label := model.card.class_named(transmitter.label)) is None:
            known = ", ".join(model.card.classes)
            raise InvalidInput(f"{name} has no class {transmitter.label[:80]!r}, only {known}")
        listener = _listener(transmitter, waveform, model.card)
        opponents.append(Opponent(FastClassifier(model), listener, model.card.classes.index(label)))
        if witness := model.guard_networks.get("witness"):
            own = FastClassifier(Model(replace(model.card, feature_layer=FEATURE_LAYER), witness))
            opponents.append(opponents[-1]._replace(classifier=own, is_witness=True))
    if not transmitter.hops_hz and all(_own_ratio(m.card, waveform) for m in listeners.values()):
        rate = None  # Its listeners go by the symbols, so it suits any sample rate.
    limit, recipe = transmitter.max_link_loss_db, asdict(transmitter)
    card = GeneratorCard(label or "", waveform, rate, tuple(listeners), limit, recipe=recipe)
    return train_generator(run, card, samples, opponents, transmitter.steps)


def _own_ratio(card: Card, waveform: Waveform) -> float | None:
    """How the front end would resample the waveform for that model, if not by sample rates."""
    if card.lobe_share:
        return _LOBE_A_SPREAD * waveform.spread / card.lobe_share
    if card.symbol_samples and waveform.symbol_samples:
        return card.symbol_samples / waveform.symbol_samples
    return None


def _listener(transmitter: Transmitter, waveform: Waveform, card: Card) -> Listener:
    rate = transmitter.sample_rate_hz
    by_rates = card.sample_rate_hz / rate if card.sample_rate_hz and rate else 1
    ratio = _own_ratio(card, waveform) or by_rates
    if not 1 / _MAX_RATIO < ratio < _MAX_RATIO:
        raise InvalidInput(f"a listener would take {ratio:.3g} samples for each of the waveform's")
    heard_rate, offset_hz = (rate or 1) * ratio, transmitter.max_carrier_offset_hz
    hops = tuple(hz / heard_rate for hz in transmitter.hops_hz)
    if hops and max(map(abs, hops)) > 0.5:
        raise InvalidInput(f"the hops leave the listener's band of ±{heard_rate / 2:g} Hz")
    return Listener(
        card.frame_length,
        1 if abs(ratio - 1) < 1e-3 else ratio,
        hops,
        max(round((transmitter.dwell_samples or 0) * ratio), 1),
        None if offset_hz is None else offset_hz / heard_rate,
        transmitter.listener_snr_db,
    )
