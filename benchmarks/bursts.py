"""The front end on simulated wideband captures, from 10 dB of in-band SNR."""

import time
from functools import partial

import numpy as np

import iqduel
from common import SEED, parser, percent, table
from iqduel.files.writing import as_recording
from iqduel.frames import Array
from iqduel.signals.baseband import white_noise
from iqduel.signals.capture import DIGITAL, wideband_capture

RATE_HZ = 2.4e6


def perturbed(duel: iqduel.Duel, attack: str, frames: Array, _label: str) -> Array:
    return duel.perturb(frames, "fixed-cnn", attack=attack, psr_db=-10).samples


def main() -> None:
    rows = []
    with iqduel.local(parser(__doc__).parse_args().store) as duel:
        duel.screen(iqduel.simulate("fixed", 1), "fixed-cnn")
        for attack in ("", "noise", "pgd"):
            alter = partial(perturbed, duel, attack) if attack else None
            samples, truth = wideband_capture(DIGITAL * 25, (10, 25), SEED, alter)
            recording = as_recording(iqduel.Frames(samples[None], sample_rate_hz=RATE_HZ))
            started = time.perf_counter()
            bursts = list(iqduel.judge_bursts(duel, recording, "fixed-cnn"))
            speed = len(samples) / RATE_HZ / (time.perf_counter() - started)
            answers = [
                (
                    burst.label == sent.label,
                    burst.verdict in ("restored", "rejected"),
                    burst.verdict == "unfamiliar",
                )
                for sent in truth
                for burst in [
                    b
                    for b in bursts
                    if b.tuner.box.start < sent.start + sent.count / 2 < b.tuner.box.end
                    and b.tuner.box.low < sent.offset < b.tuner.box.high
                ][:1]
            ]
            shares = map(percent, np.transpose(answers))
            name = f"{attack} at -10 dB" if attack else "clean"
            rows.append(
                [
                    name,
                    f"{len(answers)}/{len(truth)}",
                    len(bursts) - len(answers),
                    *shares,
                    f"{speed:.2f}×",
                ]
            )

        samples, _ = wideband_capture(DIGITAL * 2, (10, 25), SEED)
        quiet = white_noise(np.random.default_rng(SEED), (12_000_000,))
        sparse = as_recording(iqduel.Frames(np.r_[samples, quiet][None], sample_rate_hz=RATE_HZ))
        started = time.perf_counter()
        count = len(list(iqduel.judge_bursts(duel, sparse, "fixed-cnn")))
        duration_s = sparse.sample_count / RATE_HZ
        speed = duration_s / (time.perf_counter() - started)
    print(
        table(
            [
                "Bursts",
                "Found",
                "Spurious",
                "Labelled right, %",
                "Flagged, %",
                "Unfamiliar, %",
                "Real time",
            ],
            rows,
        )
    )
    print(f"With {count} bursts in {duration_s:.0f} s: {speed:.1f}× real time.")


if __name__ == "__main__":
    main()
