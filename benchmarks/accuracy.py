"""Each model's accuracy on fresh simulated frames and, with --data, on a real test set."""

from pathlib import Path

import iqduel
from common import SEED, parser, percent, right, table
from iqduel.signals.simulate import SNR_GRID_DB


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--data", type=Path, help="labelled frames of 128 samples, with SNRs")
    options.add_argument("--model", action="append", default=["fixed-cnn"], help="to test on it")
    given = options.parse_args()
    with iqduel.local(given.store) as duel:
        rows = []
        for model in ("hop-cldnn", "hop-resnet", "hop-lstm", "fixed-cnn"):
            sets = (
                iqduel.simulate(model.split("-")[0], 4800, snr, SEED) for snr in (10, SNR_GRID_DB)
            )
            rows.append([model, *(percent(right(duel, frames, model)) for frames in sets)])
        print(table(["Model", "At 10 dB", "-20 to 18 dB"], rows))
        empty = iqduel.simulate("fixed", 2400, seed=SEED, classes=["noise"])
        print(
            f"fixed-cnn calls {percent(right(duel, empty, 'fixed-cnn'))}% of empty frames noise.\n"
        )
        if given.data:
            real = iqduel.read(given.data)
            assert real.snr_db is not None
            parts = slice(None), real.snr_db >= 0, (real.snr_db >= 10) & (real.labels != "AM-SSB")
            rows = [
                [m, *(percent(right(duel, real[part], m)) for part in parts)] for m in given.model
            ]
            print(
                table(
                    ["Model", "All", "SNR label of 0 dB or more", "10 dB or more, without AM-SSB"],
                    rows,
                )
            )


if __name__ == "__main__":
    main()
