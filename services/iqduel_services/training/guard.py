"""Trains and calibrates both guard policies for one classifier."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import keras
import numpy as np
import tensorflow as tf

from iqduel.frames import Array, rms, to_iq, unit_power
from iqduel.signals.baseband import Rng
from iqduel.signals.unknown_signals import unknown_signals
from iqduel_services.defences.guard import Guard
from iqduel_services.defences.learned import measure
from iqduel_services.defences.policy import CleanFrames
from iqduel_services.models import guards
from iqduel_services.models.compiled import Compiled, in_batches
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.model import Model
from iqduel_services.training.attacked import HARMLESS, OPTIMIZATION, Examples, make_examples
from iqduel_services.training.fit import Run, fit
from iqduel_services.training.sources import FrameSource

_BATCH_FRAMES = 128
_EXAMPLES_PER_STEP = 28
_FIDELITY = 10.0
"""The restorer's weight on being close to the clean frame, against being classified rightly."""

_cross_entropy = tf.nn.sparse_softmax_cross_entropy_with_logits


def train_guard(run: Run, model: Model, source: FrameSource, steps: int) -> Model:
    """`steps` is the restorer's, and the other stages scale with it."""
    keras.utils.set_random_seed(run.seed)
    classifier = FastClassifier(model)
    examples = make_examples(run, classifier, source, max(1024, _EXAMPLES_PER_STEP * steps))
    # The detector must see how the restorer treats attacks that it was not trained on.
    split = len(examples.clean) * 3 // 4
    first = Examples(*(column[:split] for column in examples))
    second = Examples(*(column[split:] for column in examples))

    restorer = _train_restorer(run, classifier, source, first, steps)
    networks = {
        "restorer": restorer,
        "detector": _train_detector(run, classifier, source, restorer, second, steps),
        **_train_paper_autoencoders(run, source, first, steps // 6 + 1),
    }
    model, held_out = replace(model, guard_networks=networks), source.held_out
    received = source.receive(run.rng("held out"), held_out.samples)
    clean = CleanFrames([received], held_out.samples, held_out.snr_db)
    return model.with_card(thresholds=Guard(model).calibrate(classifier, clean))


def _train_restorer(
    run: Run, classifier: FastClassifier, source: FrameSource, examples: Examples, steps: int
) -> keras.Model:
    restorer = guards.build_restorer(classifier.card.frame_length, len(classifier.card.classes))

    def batch(rng: Rng) -> tuple[Array, ...]:
        rows = rng.integers(len(examples.clean), size=_BATCH_FRAMES * 5 // 8)
        samples, classes = source.draw(rng, _BATCH_FRAMES - len(rows))
        samples = source.receive(rng, samples)
        iq = to_iq(unit_power(samples))
        return (
            np.concatenate([examples.changed[rows], iq]),
            np.concatenate([examples.clean[rows], iq]),
            np.concatenate([examples.rms[rows], rms(samples)[..., None]], dtype=np.float32),
            np.concatenate([examples.classes[rows], classes]),
            np.r_[examples.kinds[rows] != HARMLESS, np.zeros(len(iq))].astype(np.float32),
        )

    def loss(
        changed: tf.Tensor,
        clean: tf.Tensor,
        gain: tf.Tensor,
        classes: tf.Tensor,
        attacked: tf.Tensor,
    ) -> tf.Tensor:
        restored, context, own_logits = restorer(changed, training=True)
        wrong = _cross_entropy(classes, classifier.network(restored * gain))
        wrong += _cross_entropy(classes, own_logits)
        missed = tf.nn.sigmoid_cross_entropy_with_logits(attacked, context[:, 0])
        return wrong + 2 * missed + _FIDELITY * _mean_square(restored - clean)

    fit(run, "restorer", restorer, loss, batch, steps, learning_rate=5e-3)
    return restorer


def _train_detector(
    run: Run,
    classifier: FastClassifier,
    source: FrameSource,
    restorer: keras.Model,
    examples: Examples,
    steps: int,
) -> keras.Model:
    # An attack that failed, or met a frame that was wrong already, teaches neither answer.
    kept = examples.fooled | (examples.kinds == HARMLESS)
    measure_batch = Compiled(partial(measure, restorer, classifier))
    rng = run.rng("unknown signals")
    unknown = to_iq(
        source.receive(rng, unknown_signals(rng, len(kept) // 4, classifier.card.frame_length))
    )
    groups = (
        (examples.clean, examples.rms),
        (examples.changed[kept], examples.rms[kept]),
        (unknown, examples.rms[: len(unknown)]),
    )
    measured = [in_batches(measure_batch, *group) for group in groups]
    features, _, restored_classes = map(np.concatenate, zip(*measured, strict=True))
    kinds = np.concatenate([np.full(len(kept), HARMLESS), examples.kinds[kept]])
    right = restored_classes[: len(kinds)] == np.r_[examples.classes, examples.classes[kept]]
    answers = np.zeros((len(features), 4), np.float32)
    answers[: len(kinds), :3] = np.stack([kinds != HARMLESS, kinds == OPTIMIZATION, right], axis=1)
    answers[len(kinds) :, 3] = 1
    detector = guards.build_detector(features.shape[1])

    def batch(rng: Rng) -> tuple[Array, Array]:
        rows = rng.integers(len(features), size=2 * _BATCH_FRAMES)
        return features[rows], answers[rows]

    def loss(features: tf.Tensor, answers: tf.Tensor) -> tf.Tensor:
        losses = tf.nn.sigmoid_cross_entropy_with_logits(answers, detector(features, training=True))
        detection, origin, trust, novelty = tf.unstack(losses, axis=1)
        attacked, familiar = answers[:, 0], 1 - answers[:, 3]
        return familiar * (detection + 0.3 * trust) + 0.5 * attacked * origin + 0.3 * novelty

    fit(run, "detector", detector, loss, batch, steps // 2 + 100)
    return detector


def _train_paper_autoencoders(
    run: Run, source: FrameSource, examples: Examples, steps: int
) -> dict[str, keras.Model]:
    length = source.held_out.frame_length
    hybrid = guards.build_hybrid_autoencoder(length)
    encoder, decoder = guards.build_encoder(length), guards.build_decoder(length)

    def clean_to_clean(rng: Rng) -> tuple[Array, Array]:
        samples, _ = source.draw(rng, _BATCH_FRAMES // 2)
        iq = to_iq(unit_power(source.receive(rng, samples)))
        return iq, iq

    def changed_to_clean(rng: Rng) -> tuple[Array, Array]:
        rows = rng.integers(len(examples.clean), size=_BATCH_FRAMES // 2)
        return examples.changed[rows].astype(np.float32), examples.clean[rows].astype(np.float32)

    def train(
        stage: str, network: keras.Model, batch: Callable[[Rng], tuple[Array, Array]]
    ) -> None:
        def loss(iq: tf.Tensor, clean: tf.Tensor) -> tf.Tensor:
            return _mean_square(network(iq, training=True) - clean)

        fit(run, stage, network, loss, batch, steps, learning_rate=1e-2)

    train("hybrid autoencoder", hybrid, clean_to_clean)
    train(
        "restoration autoencoder",
        keras.Sequential([keras.Input((length, 2)), encoder, decoder]),
        changed_to_clean,
    )
    return {"hybrid": hybrid, "encoder": encoder, "decoder": decoder}


def _mean_square(iq: tf.Tensor) -> tf.Tensor:
    return 2 * tf.reduce_mean(tf.square(iq), axis=(1, 2))
