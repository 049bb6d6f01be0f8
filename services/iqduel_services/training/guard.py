"""Trains and calibrates both guard policies for one classifier."""

from dataclasses import replace

import keras
import numpy as np
import tensorflow as tf

from iqduel.frames import Array, rms, to_iq, unit_power
from iqduel.signals.baseband import Rng
from iqduel.signals.unknown_signals import unknown_signals
from iqduel_services.defences.guard import Guard
from iqduel_services.defences.witness import (
    appraisal_features,
    dispute_features,
    finished,
    restore,
    testify,
)
from iqduel_services.models import guards
from iqduel_services.models.compiled import Compiled, in_batches
from iqduel_services.models.frozen import frozen
from iqduel_services.models.inference import FastClassifier, with_features
from iqduel_services.models.model import Model
from iqduel_services.models.programs.program import holds_program
from iqduel_services.training.attacked import (
    HARMLESS,
    OPTIMIZATION,
    Examples,
    make_examples,
)
from iqduel_services.training.captured import oddities
from iqduel_services.training.classifier import BATCH_FRAMES, cross_entropy
from iqduel_services.training.empty_class import empty_class
from iqduel_services.training.fit import Run, fit
from iqduel_services.training.leeway import leeway
from iqduel_services.training.paper import mean_power, train_paper_autoencoders
from iqduel_services.training.sources import FrameSource
from iqduel_services.training.witness import starting_witness, train_witness

_EXAMPLES_PER_STEP = 28
_MAX_NOVELTY_EXAMPLES = 30_000
_BURST_DETECTOR = [6.0, -4.0]
"""At the low false-alarm rates of bursts, the thresholds are high, so the detector counts more."""
_FIDELITY = 10.0
"""The restorer's weight on being close to the clean frame, against being classified rightly."""


def train_guard(run: Run, model: Model, source: FrameSource, steps: int) -> Model:
    """`steps` is the restorer's, and the other stages scale with it."""
    classifier = FastClassifier(model)
    examples = make_examples(run, classifier, source, max(1024, _EXAMPLES_PER_STEP * steps))
    # The judges must see how the other networks treat attacks that they were not trained on.
    split = len(examples.clean) * 3 // 4
    first, second = examples.only(slice(split)), examples.only(slice(split, None))

    witness = starting_witness(run, model, source, steps // 2 + 1)
    keras.utils.set_random_seed(run.seed)
    train_witness(run, witness, source, first, steps * 2 // 3 + 1)
    trainer = _Trainer(run, classifier, with_features(witness), source)
    restorer = trainer.restorer(first, steps)
    networks = {
        "witness": witness,
        "restorer": restorer,
        "novelty": trainer.novelty(second, steps // 4 + 100),
        "detector": trainer.detector(frozen(restorer), second, steps // 2 + 100),
        "appraiser": trainer.appraiser(frozen(restorer), second, steps // 4 + 100),
        **train_paper_autoencoders(run, source, first, steps // 6 + 1),
    }
    model = replace(model, guard_networks=networks).with_card(
        recipe=model.card.recipe | {"witness": witness.name, "guard_steps": steps},
        thresholds={
            "leeway": leeway(classifier, frozen(witness), source.held_out),
            "empty": empty_class(source.classes, source.held_out),
            **({"detector": _BURST_DETECTOR} if model.card.lobe_share else {}),
        },
    )
    clean = source.calibration_frames()
    return model.with_card(thresholds=Guard(model).calibrate(classifier, clean))


class _Trainer:
    """Trains the networks that build on a finished classifier and witness."""

    def __init__(
        self, run: Run, classifier: FastClassifier, witness: keras.Model, source: FrameSource
    ) -> None:
        self._run, self._source = run, source
        self._classifier, self._witness, self._card = classifier.network, witness, classifier.card

    def restorer(self, examples: Examples, steps: int) -> keras.Model:
        restorer = guards.build_restorer(self._card.frame_length, len(self._card.classes))
        believe = Compiled(lambda iq: tf.nn.softmax(self._witness(iq)[1]))
        testimony = in_batches(believe, examples.changed)

        def batch(rng: Rng) -> tuple[Array, ...]:
            rows = rng.integers(len(examples.clean), size=BATCH_FRAMES * 3 // 4)
            samples, classes = self._source.draw(rng, BATCH_FRAMES - len(rows))
            iq = to_iq(unit_power(samples))
            return (
                np.concatenate([examples.changed[rows], iq]),
                np.concatenate([testimony[rows], believe(iq)]),
                np.concatenate([examples.clean[rows], iq]),
                np.concatenate([examples.rms[rows], rms(samples)[..., None]], dtype=np.float32),
                np.concatenate([examples.classes[rows], classes]),
                np.r_[examples.kinds[rows] != HARMLESS, np.zeros(len(iq))].astype(np.float32),
            )

        def loss(*arrays: tf.Tensor) -> tf.Tensor:
            changed, testimony, clean, gain, classes, attacked = arrays
            restored, context, own_logits = restorer([changed, testimony], training=True)
            wrong = cross_entropy(classes, self._classifier(restored * gain))
            wrong += cross_entropy(classes, own_logits)
            missed = tf.nn.sigmoid_cross_entropy_with_logits(attacked, context[:, 0])
            return wrong + 2 * missed + _FIDELITY * mean_power(restored - clean)

        uses_xla = not holds_program(self._classifier)
        fit(self._run, "restorer", restorer, loss, batch, steps, 5e-3, uses_xla=uses_xla)
        return restorer

    def novelty(self, examples: Examples, steps: int) -> keras.Model:
        examples = examples.only(slice(_MAX_NOVELTY_EXAMPLES))
        rng, count = self._run.rng("unknown signals"), len(examples.clean) // 2
        if self._card.lobe_share:  # It knows most of what the other models are taught is unknown.
            unknown = self._source.receive(rng, oddities(rng, count))
        else:
            unknown = self._source.receive(
                rng, unknown_signals(rng, count, self._card.frame_length)
            )
        measure = Compiled(lambda iq: testify(self._witness, iq).features)
        groups = [
            in_batches(measure, iq) for iq in (to_iq(unknown), examples.clean, examples.changed)
        ]
        features = np.concatenate(groups)
        return self._judge(
            "novelty", features, np.arange(len(features))[:, None] < len(unknown), steps
        )

    def detector(self, restorer: keras.Model, examples: Examples, steps: int) -> keras.Model:
        """Its logit says that an attack has changed the label."""

        @Compiled
        def measure(iq: tf.Tensor, gain: tf.Tensor) -> tf.Tensor:
            logits, testimony = self._classifier(iq * gain), testify(self._witness, iq)
            examined, classes = restore(restorer, iq, testimony), tf.argmax(logits, 1, tf.int32)
            return dispute_features(testimony, examined, logits, classes)

        # An attack that failed, or met a frame that was wrong already, teaches neither answer.
        kept = examples.fooled | (examples.kinds == HARMLESS)
        groups = (examples.clean, examples.rms), (examples.changed[kept], examples.rms[kept])
        features = np.concatenate([in_batches(measure, *group) for group in groups])
        answers = np.r_[np.zeros(len(kept)), examples.kinds[kept] != HARMLESS]
        return self._judge("detector", features, answers[:, None], steps)

    def appraiser(self, restorer: keras.Model, examples: Examples, steps: int) -> keras.Model:
        """Its logits say that the attack was an optimisation, and that the restoration is right."""

        @Compiled
        def measure(iq: tf.Tensor, gain: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            testimony = testify(self._witness, iq)
            examined = restore(restorer, iq, testimony)
            restored = finished(self._witness, examined)
            logits, after = (self._classifier(x * gain) for x in (iq, restored))
            features = appraisal_features(testimony, examined, logits, after)
            return features, tf.argmax(after, axis=1)

        attacks = examples.fooled & (examples.kinds != HARMLESS)
        rows = np.r_[np.flatnonzero(attacks), np.flatnonzero(~attacks)[::2]]
        iq = np.where(attacks[rows, None, None], examples.changed[rows], examples.clean[rows])
        features, restored_classes = in_batches(measure, iq, examples.rms[rows])
        origins = np.where(attacks, examples.kinds == OPTIMIZATION, np.nan)[rows]
        answers = np.stack([origins, restored_classes == examples.classes[rows]], axis=1)
        return self._judge("appraiser", features, answers, steps)

    def _judge(self, stage: str, features: Array, answers: Array, steps: int) -> keras.Model:
        """An answer of NaN teaches nothing."""
        judge = guards.build_judge(features.shape[1], answers.shape[1])

        def batch(rng: Rng) -> tuple[Array, Array]:
            rows = rng.integers(len(features), size=2 * BATCH_FRAMES)
            return features[rows], answers[rows].astype(np.float32)

        def loss(features: tf.Tensor, answers: tf.Tensor) -> tf.Tensor:
            known, logits = tf.math.is_finite(answers), judge(features, training=True)
            losses = tf.nn.sigmoid_cross_entropy_with_logits(tf.where(known, answers, 0.0), logits)
            return tf.where(known, losses, 0.0)

        fit(self._run, stage, judge, loss, batch, steps)
        return judge
