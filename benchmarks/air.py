"""What survives the channel at PSR -7 dB, what it costs the link, and what the guard flags."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy

import iqduel
from common import SEED, parser, percent, right, table
from iqduel.signals.fixed import CLASSES

USUAL = iqduel.Channel(max_echo_gain=0)
BAND_HZ = (-16e3, 16e3)
AIR = {"over_the_air": True}
HARDER = {
    "window starts anywhere": replace(USUAL, max_timing_offset_samples=1000),
    "carrier offset to 1 kHz": replace(USUAL, max_carrier_offset_hz=1000),
    "filter at ±16 kHz": replace(USUAL, filter_hz=BAND_HZ),
}
CASES: list[tuple[str, dict[str, Any], iqduel.Channel]] = [
    ("noise", {"attack": "noise"}, USUAL),
    ("pgd, l2, 20 steps", {"attack": "pgd", "norm": "l2", "steps": 20}, USUAL),
    ("pgd, over the air", AIR | {"attack": "pgd"}, USUAL),
    ("awfgs-mifgsm, over the air", AIR, USUAL),
    ("- within ±16 kHz", AIR | {"band_hz": BAND_HZ}, USUAL),
    *((f"- {name}", AIR | {"channel": channel}, channel) for name, channel in HARDER.items()),
]


def out_of_band_db(delta: np.ndarray[Any, Any]) -> float:
    hz, density = scipy.signal.welch(delta.ravel(), 40e3, nperseg=8192, return_onesided=False)
    inside = (hz >= BAND_HZ[0]) & (hz <= BAND_HZ[1])
    return float(10 * np.log10(density[~inside].sum() / density[inside].sum()))


def main() -> None:
    hop, link = iqduel.simulate("hop", 240, None, SEED), iqduel.QpskLink.simulate(60, SEED)
    fixed = iqduel.simulate("fixed", 440, None, SEED, CLASSES[:-1])
    rows = []
    with iqduel.local(parser(__doc__).parse_args().store) as duel:

        def heard(sent: iqduel.Frames, model: str, channel: iqduel.Channel) -> list[str]:
            received = channel.apply(sent, SEED)
            return [
                percent(right(duel, received, model)),
                percent(duel.screen(received, model).flagged),
            ]

        rows.append(["none", *heard(hop, "hop-cldnn", USUAL), "0"])
        for name, options, channel in CASES:
            sent, own = (
                duel.perturb(f, "hop-cldnn", psr_db=-7, **options) for f in (hop, link.frames)
            )
            rows.append(
                [
                    name,
                    *heard(sent.frames, "hop-cldnn", channel),
                    f"{link.loss_db(own.samples):.2f}",
                ]
            )
            if "band_hz" in options:
                print(f"Outside the band: {out_of_band_db(sent.samples - hop.samples):.1f} dB\n")
        rows.append(["fixed-cnn: none", *heard(fixed, "fixed-cnn", USUAL), ""])
        for name, options, channel in CASES[:4]:
            sent = duel.perturb(fixed, "fixed-cnn", psr_db=-7, **options)
            rows.append([f"fixed-cnn: {name}", *heard(sent.frames, "fixed-cnn", channel), ""])
    print(table(["Perturbation", "Accuracy, %", "Flagged, %", "Link loss, dB"], rows))


if __name__ == "__main__":
    main()
