"""The speed of each attack, and what bounds the default one."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np

import iqduel
from common import SEED, frames_per_s, parser, table
from iqduel.cli.options import store_path
from iqduel.frames import to_iq
from iqduel_services.commands import load_tensorflow

REAL_TIME_FRAMES_PER_S = 20
ATTACKS: dict[str, dict[str, Any]] = {
    "fgsm": {"attack": "fgsm"},
    "pgd": {"attack": "pgd"},
    "deepfool": {"attack": "deepfool"},
    "awfgs-mifgsm": {},
    "awfgs-mifgsm, N 30": {"neighbours": 30},
    "over the air": {"over_the_air": True},
    "auto": {"attack": "auto"},
    "cw": {"attack": "cw"},
}


def main() -> None:
    store = store_path(parser(__doc__).parse_args().store)
    sets = {m: iqduel.simulate(m.split("-")[0], 1024, 10, SEED) for m in ("hop-cldnn", "fixed-cnn")}
    with iqduel.local(store) as duel:
        load_tensorflow()
        import tensorflow as tf

        from iqduel_services.models.folder import load_model
        from iqduel_services.models.store import Store

        rows, rates = [], {}
        for name, options in ATTACKS.items():
            row = [name]
            for model, frames in sets.items():
                count = 256 if name in ("fgsm", "pgd") else 64
                rate = rates[name, model] = frames_per_s(
                    count, partial(duel.perturb, frames[:count], model, **options), 1
                )
                alone_ms = 1000 / frames_per_s(
                    1, partial(duel.perturb, frames[:1], model, **options), 0.3
                )
                row += [f"{rate * frames.frame_length / 1000:,.0f}", f"{alone_ms:.0f}"]
            rows.append([*row, f"{rates[name, 'hop-cldnn'] / REAL_TIME_FRAMES_PER_S:.1f}×"])
        print(
            table(
                [
                    "Attack",
                    "hop, kS/s",
                    "hop, ms alone",
                    "fixed, kS/s",
                    "fixed, ms alone",
                    "hop real time",
                ],
                rows,
            )
        )

        classifier = load_model(Store(store).find("hop-cldnn").extras).classifier

    @tf.function
    def gradient(iq: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            tape.watch(iq)
            loss = tf.reduce_logsumexp(classifier(iq), axis=1)
        return tape.gradient(loss, iq)

    batches = [tf.constant(part) for part in np.split(to_iq(sets["hop-cldnn"].samples), 8)]
    with ThreadPoolExecutor(2) as pool:
        limit = frames_per_s(1024, lambda: list(pool.map(gradient, batches))) / 300
    share = rates["awfgs-mifgsm, N 30", "hop-cldnn"] / limit
    print(f"300 bare gradient passes allow {limit:.1f} frames/s; N 30 reaches {share:.0%} of that.")


if __name__ == "__main__":
    main()
