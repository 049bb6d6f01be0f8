"""What the models and guards make of the clean frames that gnuradio_frames.py wrote."""

from collections import defaultdict
from pathlib import Path

import numpy as np

import iqduel
from common import parser, percent, table
from iqduel.frames import Array

MODELS = {"hop": "hop-cldnn", "fixed": "fixed-cnn"}


def main() -> None:
    options = parser(__doc__)
    options.add_argument("frames", type=Path)
    given = options.parse_args()
    found: dict[str, dict[str, list[Array]]] = defaultdict(lambda: defaultdict(list))
    columns = [f"{model}, {part}" for model in MODELS.values() for part in ("PSK", "the rest")]
    with iqduel.local(given.store) as duel, np.load(given.frames) as sets:
        for key, samples in sets.items():
            kind, fault, label = key.split("|")
            screened = duel.screen(samples, MODELS[kind])
            column = f"{MODELS[kind]}, {'PSK' if label.endswith('PSK') else 'the rest'}"
            found[fault][column].append(
                np.c_[screened.verdicts != "clean", screened.labels == label]
            )

    def cell(parts: list[Array]) -> str:
        return ", ".join(map(percent, np.concatenate(parts).T)) if parts else ""

    rows = ([fault, *(cell(row[column]) for column in columns)] for fault, row in found.items())
    print(table(["Not passed, and rightly named, %", *columns], rows))


if __name__ == "__main__":
    main()
