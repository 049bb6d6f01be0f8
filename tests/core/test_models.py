import json
import subprocess

import numpy as np
import pytest

import iqduel
from iqduel.frames import to_iq, unit_power
from iqduel.signals.baseband import psk, pulse_train
from iqduel.signals.hop import Hopper
from iqduel_services.models import guards
from iqduel_services.models.blind import BlindFeatures
from iqduel_services.models.classifiers import ARCHITECTURES, build_classifier
from iqduel_services.models.dehop import Dehop
from iqduel_services.models.inference import FastClassifier
from iqduel_services.models.model import Model
from iqduel_services.models.version import BUNDLED
from iqduel_services.training.classifier import train_classifier
from iqduel_services.training.fit import Run
from iqduel_services.training.sources import LabelledFrames
from support import IQDUEL


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_folding_and_amplitude_leave_the_logits_alone(architecture):
    rng = np.random.default_rng(0)
    length = 601 if architecture == "dehop" else 101
    classifier = build_classifier(architecture, length, 3)
    classifier.set_weights([w + 0.05 * rng.random(w.shape) for w in classifier.get_weights()])
    iq = rng.standard_normal((4, length, 2), np.float32)
    fast = FastClassifier(Model(iqduel.Card(("a", "b", "c"), length), classifier))
    for amplitude in (1e-20, 1e20):
        assert fast.logits(amplitude * iq) == pytest.approx(
            np.asarray(classifier(iq)), rel=1e-3, abs=1e-4
        )


def test_dehopped_features_do_not_depend_on_the_carrier():
    baseband = unit_power(Hopper().modulate(np.random.default_rng(0), "QPSK", 2, 2000))
    carriers = (np.exp(2j * np.pi * (bins / 128 * np.arange(2000) + 0.3)) for bins in (0, 37, -51))
    centred, *shifted = (np.asarray(Dehop()(to_iq(baseband * carrier))) for carrier in carriers)
    assert centred.std() > 0.3
    for features in shifted:
        assert features == pytest.approx(centred, abs=0.02)


@pytest.mark.parametrize("length", [33, 1024])
def test_autoencoders_keep_any_frame_length(length):
    assert guards.build_restorer(length, 3).output_shape[0] == (None, length, 2)
    assert guards.build_hybrid_autoencoder(length).output_shape == (None, length, 2)


def test_the_bundled_models_are_small():
    assert 0 < sum(path.stat().st_size for path in BUNDLED.rglob("*.keras")) < 12e6


def test_a_cards_unknown_fields_are_ignored():
    card = iqduel.Card(("a", "b"), 8)
    assert iqduel.Card.from_json(json.dumps(json.loads(card.to_json()) | {"added": 1})) == card


def test_a_newer_format_is_refused():
    text = json.dumps({"format_version": 2, "classes": [], "frame_length": 1})
    with pytest.raises(iqduel.InvalidInput, match="upgrade iqduel"):
        iqduel.Card.from_json(text)


def test_an_interrupted_run_resumes_to_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr("iqduel_services.training.fit.CHECKPOINT_EVERY_S", 0)
    source = LabelledFrames(iqduel.simulate("fixed", 400, classes=["BPSK", "GFSK"]))
    whole = train_classifier(Run(1, tmp_path / "whole"), source, "cnn", 6)

    draw, draws = source.draw, []

    def interrupted(rng, count):
        draws.append(None)
        if len(draws) == 4:
            raise KeyboardInterrupt
        return draw(rng, count)

    monkeypatch.setattr(source, "draw", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train_classifier(Run(1, tmp_path / "parts"), source, "cnn", 6)
    resumed = train_classifier(Run(1, tmp_path / "parts"), source, "cnn", 6)
    assert len(draws) == 7
    iq = to_iq(source.held_out.samples)
    assert np.asarray(resumed(iq)) == pytest.approx(np.asarray(whole(iq)), abs=1e-3)


def test_a_fresh_process_fills_a_store_with_the_bundled_models(tmp_path):
    subprocess.run([*IQDUEL, "init-store", f"--store={tmp_path}"], check=True)
    assert (tmp_path / "hop-cldnn/1/assets.extra/guard/witness.keras").exists()


def test_blind_features_do_not_depend_on_the_carrier_phase_and_find_the_clock():
    symbols = np.random.default_rng(0).choice(psk(4), (1, 352))
    frame = unit_power(pulse_train(symbols, 1024, 0.35, np.zeros(1)))
    plain, turned = (BlindFeatures()(to_iq(frame * np.exp(1j * phase))) for phase in (0, 0.7))
    for one, other in zip(plain, turned, strict=True):
        assert np.asarray(one) == pytest.approx(np.asarray(other), abs=0.02)
    clock = np.asarray(plain[0])[0, :, 7]
    assert clock == pytest.approx(np.cos(2 * np.pi * 352 / 1024 * np.arange(1024)), abs=0.3)
