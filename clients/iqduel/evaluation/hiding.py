"""Who still sees through a transmitter's perturbation, and what it costs that transmitter."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import fft

from iqduel.evaluation.classical import classical_labels
from iqduel.evaluation.study import Study
from iqduel.frames import Array, rms
from iqduel.link.constellations import constellation_named
from iqduel.link.listener import Heard, Listener
from iqduel.link.waveform import WINDOW_STEPS, Waveform
from iqduel.model_names import split_model_name
from iqduel.rpc.duel import Duel
from iqduel.signals import baseband
from iqduel.v1.perturbation_pb2 import GeneratorInfo

GUARD, CLASSICAL = "its guard", "cumulants and lines"
_SYMBOLS = 16_000
_MEASURED_WINDOWS = 64


class Hidden(NamedTuple):
    """One way of sending the waveform."""

    way: str
    link_loss_db: float
    heard: dict[str, Heard]
    """By listener."""
    flagged: float | None
    """The share of frames that the guard flagged."""


def hiding(
    duel: Duel, info: GeneratorInfo, clean: Array, models: Sequence[str], votes: int, seed: int
) -> list[Hidden]:
    """The first model is the one that is attacked, and the others take the same frames."""
    card, label, waveform = duel.card(models[0]), info.label, Waveform.of(clean, info.label)
    listener = Listener.of(card, waveform, info.sample_rate_hz, info.hops_hz, info.dwell_samples)

    def listen(way: str, sent: Array, loss_db: float, listener: Listener = listener) -> Hidden:
        frames, flagged = listener.hear(sent, votes, seed).reshape(-1, card.frame_length), None
        labels = {model: duel.classify(frames, model).labels for model in models}
        if card.thresholds:
            screened = duel.screen(frames, models[0])
            labels[GUARD], flagged = screened.labels, float(screened.flagged.mean())
        heard = {name: Heard.of(each.reshape(votes, -1), label) for name, each in labels.items()}
        if waveform.symbol_samples and waveform.modulation and listener.hops == hops:
            # It is told the hops, if there are any.
            stretches = replace(listener, hops=()).hear(sent, votes, seed).reshape(votes, -1)
            named = classical_labels(stretches, waveform.symbol_samples * listener.ratio)
            share = float(np.mean(named == waveform.modulation))
            heard[CLASSICAL] = Heard(share, share)
        return Hidden(way, loss_db, heard, flagged)

    hops, generated = listener.hops, duel.perturb(clean, generator=f"{info.name}@{info.version}")
    loss_db = generated.link_loss_db or 0.0
    found = [
        listen("clean", clean, 0.0),
        listen("noise", noise_costing(loss_db, clean, waveform, seed), loss_db),
        listen(f"generator {info.name}", generated.samples, loss_db),
    ]
    if listener.ratio == 1:  # The attack takes the listener's own frames, after any hop mixer.
        count = min(len(clean), listener.span(200)) // card.frame_length * card.frame_length
        carrier = listener.draw(np.random.default_rng(seed), 1, count).carrier
        frames = (clean[:count] * (1 if carrier is None else carrier[0])).reshape(
            -1, card.frame_length
        )
        attacked = duel.perturb(
            frames,
            models[0],
            attack="pgd",
            psr_db=-5,
            label=label,
            over_the_air=True,
            max_link_loss_db=info.max_link_loss_db,
            seed=seed,
        )
        after_mixer = replace(listener, hops=(), max_offset=listener.offset_limit)
        sent = attacked.samples.ravel()
        found.append(listen("pgd, over_the_air", sent, attacked.link_loss_db or 0.0, after_mixer))
    return found


def noise_costing(loss_db: float, clean: Array, waveform: Waveform, seed: int) -> Array:
    """`clean`, with as much noise in its channel as costs its link `loss_db`."""
    noise = baseband.white_noise(np.random.default_rng(seed), clean.shape)
    noise = fft.ifft(
        noise * (np.abs(fft.fftfreq(len(clean)) - waveform.centre) < waveform.width / 2),
        norm="ortho",
    )
    length = WINDOW_STEPS * waveform.step
    count = min(len(clean) // length, _MEASURED_WINDOWS)
    own, added = (each[: count * length].reshape(count, -1) for each in (clean, noise))
    receiver = waveform.link((own / rms(own)).astype(np.complex64))[0].receiver
    share = np.float32(0)
    for step in 0.5 ** np.arange(12, dtype=np.float32):
        share += step * (receiver.harm(added * (share + step)).pooled().loss_db()[0] <= loss_db)
    return (clean + noise * share * rms(clean)).astype(np.complex64)


def suited_generators(study: Study) -> list[GeneratorInfo]:
    return [
        info
        for info in study.duel.generators()
        if study.name in (split_model_name(each)[0] for each in info.listeners)
        and info.roll_off
        and constellation_named(info.label)
    ]


def hiding_sections(
    study: Study, generators: Sequence[GeneratorInfo], others: Sequence[str]
) -> list[dict[str, Any]]:
    """For the report, on fresh symbols in each generator's own pulses."""
    votes, seed, sections = study.settings.costly_frames // 2 + 1, study.settings.seed, []
    for info in generators:
        study.announce(f"listening to the generator {info.name}")
        kind, length = constellation_named(info.label), round(_SYMBOLS * info.symbol_samples)
        assert kind
        rng, shape = np.random.default_rng(seed), (length, info.symbol_samples, info.roll_off)
        clean = baseband.linear(rng, kind.points, 1, *shape)[0].astype(np.complex64)
        entries = [
            way._asdict() | {"heard": {name: each._asdict() for name, each in way.heard.items()}}
            for way in hiding(study.duel, info, clean, [study.model, *others], votes, seed)
        ]
        sections.append(
            {"generator": info.name, "label": info.label, "votes": votes, "entries": entries}
        )
    return sections
