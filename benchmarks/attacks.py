"""Attack strength on the hop models at SNR 10 dB, and an ablation of AWFGS-MIFGSM."""

from typing import Any

import iqduel
from common import SEED, parser, percent, right, table

MODELS = ("hop-cldnn", "hop-resnet", "hop-lstm")
VARIANTS: dict[str, dict[str, Any]] = {
    **{name: {"attack": name} for name in ("noise", "fgsm", "i-fgsm", "mi-fgsm", "pgd")},
    "awfgs-mifgsm": {},
    "- no whitening": {"whitening_taps": 0},
    "- no smoothing": {"neighbours": 1, "neighbourhood": 0},
    "- `distance` loss": {"feature_loss": "distance"},
    "- `norm` loss, as printed": {"feature_loss": "norm"},
}


def main() -> None:
    frames, rows = iqduel.simulate("hop", 400, 10, SEED), []
    with iqduel.local(parser(__doc__).parse_args().store) as duel:
        for name, options in VARIANTS.items():
            row = [
                percent(right(duel, duel.perturb(frames, m, psr_db=-10, **options).frames, m))
                for m in MODELS
            ]
            sent = duel.perturb(frames, MODELS[0], psr_db=-5, **options).frames
            rows.append([name, *row, *(percent(right(duel, sent, m)) for m in MODELS[1:])])
    print(table(["Accuracy left, %", *MODELS, *(f"{m}, transfer" for m in MODELS[1:])], rows))


if __name__ == "__main__":
    main()
