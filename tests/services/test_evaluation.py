"""The report's transfer and over-the-air figures, against the same work done by plain calls."""

from dataclasses import replace

import numpy as np
import pytest

import iqduel
from demodulator import Modem
from iqduel.evaluation import attacks
from iqduel.evaluation.breaking import Thresholds, differences
from iqduel.evaluation.classical import classical_labels
from iqduel.evaluation.hiding import CLASSICAL, hiding, noise_costing
from iqduel.evaluation.receivers import behind_receivers
from iqduel.evaluation.run import run_evaluation
from iqduel.evaluation.study import SMALL, Study
from iqduel.link.listener import Listener
from iqduel.link.waveform import Waveform
from iqduel.signals.receivers import FAULTS
from support import ROOT

SETTINGS = replace(SMALL, clean_frames=24, costly_frames=12, seed=5)


@pytest.fixture(scope="module")
def study(duel, hop, tmp_path_factory):
    return Study(duel, "hop-cldnn", hop, SETTINGS, tmp_path_factory.mktemp("study"))


def test_transfer_is_from_each_source_to_each_target(duel, study):
    entries = attacks.transfer(study, ["hop-lstm"])["entries"]
    found = {(e["source"], e["target"]): e for e in entries if e["attack"] == "pgd"}
    assert len(entries) == 12 and len(found) == 4
    for (source, target), entry in found.items():
        sent = duel.perturb(study.frames, source, attack="pgd", psr_db=-5, seed=5)
        right = duel.classify(sent.samples, target).labels == study.frames.labels
        assert entry["accuracy"]["count"] == right.sum()
        mobility = entry["mobility"]["count"], entry["mobility"]["total"]
        assert mobility == (np.sum(sent.succeeded & ~right), sent.succeeded.sum())
    assert found["hop-cldnn", "hop-lstm"]["accuracy"]["rate"] > 0.2


def test_over_the_air_frames_go_through_a_channel(duel, study):
    entries = attacks.over_the_air(study, "hop")["entries"]
    found = {e["attack"]: e for e in entries if e["psr_db"] == -7}
    frames = iqduel.simulate("hop", 24, None, 5)
    sent = duel.perturb(frames, "hop-cldnn", attack="pgd", norm="l2", steps=20, psr_db=-7, seed=5)
    heard = duel.classify(iqduel.Channel().apply(sent.frames, 5), "hop-cldnn").labels
    assert found["pgd"]["accuracy"]["count"] == np.sum(heard == frames.labels)
    assert found["pgd, over_the_air"]["accuracy"]["rate"] < found["noise"]["accuracy"]["rate"] - 0.3
    # The perturbation's own power alone costs 0.79 dB.
    assert 0.79 < found["noise"]["link_loss_db"] < 1.5


def test_each_receiver_fault_is_applied_by_itself(duel, study):
    accuracy = {e["fault"]: e["accuracy"]["rate"] for e in behind_receivers(study)["entries"]}
    assert set(accuracy) == {"none", "carrier offset", *FAULTS} and accuracy["none"] > 0.9


def test_a_fault_that_a_model_never_met_shows_in_the_report(duel, study, monkeypatch):
    monkeypatch.setitem(FAULTS, "spur", {"max_spur_db": 60})
    found = {e["fault"]: e for e in behind_receivers(study)["entries"]}
    assert found["spur"]["accuracy"]["rate"] < 0.5 < found["DC"]["accuracy"]["rate"]


def test_a_generator_stands_beside_noise_of_equal_cost(duel):
    (info,) = duel.generators("fixed-qpsk")
    modem = Modem("QPSK", 100_000, seed=3)
    clean, noise, generated, attacked = hiding(duel, info, modem.samples, ["fixed-cnn"], 10, 0)
    noisy = noise_costing(noise.link_loss_db, modem.samples, Waveform.of(modem.samples, "QPSK"), 0)
    assert modem.loss_db(noisy) == pytest.approx(generated.link_loss_db, abs=0.1)
    named = [way.heard["fixed-cnn"].frames for way in (clean, noise, attacked, generated)]
    assert named == sorted(named, reverse=True) and named[1] > 0.9 and named[3] < 0.1
    assert generated.heard[CLASSICAL].votes > 0.5, "the symbols are intact, so this should see them"


@pytest.mark.parametrize("name", ["BPSK", "QPSK", "8PSK", "QAM16"])
def test_the_classical_listener_names_clean_signals(name):
    stretches = Listener(128).hear(Modem(name, 50_000).samples, 20).reshape(20, -1)
    assert np.mean(classical_labels(stretches, 8) == name) >= (0.4 if name == "QAM16" else 0.85)


def test_two_models_are_ranked_by_what_auto_needs_on_the_same_frames(duel, hop, tmp_path):
    plan = replace(SMALL, attacked_frames=16, attacks=("pgd",), sweep_psr_db=())
    found = run_evaluation(duel, ["hop-lstm", "hop-resnet"], tmp_path, plan, hop)
    for each in found.ranking:
        right = hop[duel.classify(hop, each.model).labels == hop.labels]
        needed = duel.perturb(right, each.model, attack="auto", psr_db=0).psr_db
        assert each.breaking_psr_db == pytest.approx(np.median(needed), abs=0.3)
        assert (
            each.breaking.low
            < each.breaking_psr_db
            < each.breaking.high
            < each.guarded_breaking.low
        )
        curve = {point["psr_db"]: point["count"] for point in each.results["breaking"]["curve"]}
        assert curve[-22] == pytest.approx(np.sum(needed > -22), abs=2)
    (difference,) = found.differences
    assert [difference.stronger, difference.weaker] == [each.model for each in found.ranking]
    stored = iqduel.Evaluation.read(tmp_path)
    assert (stored.breaking, stored.differences) == (found.breaking, found.differences)
    assert stored.results["breaking_psr_db"] == found.breaking_psr_db
    assert "All about hop-resnet" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_difference_is_beyond_chance_only_when_there_is_one():
    rng, runs, counted = np.random.default_rng(0), np.arange(200), np.ones(200, bool)

    def is_found(gap_db):
        each = [Thresholds(rng.normal(-25 + gap, 4, 200), counted, runs) for gap in (0, gap_db)]
        (found,) = differences(["a", "b"], each)
        return found["beyond_chance"] and (found["stronger"] == "b" or not gap_db)

    assert np.mean([is_found(0) for _ in range(60)]) <= 0.1
    assert np.mean([is_found(2) for _ in range(20)]) >= 0.9


def test_a_users_own_frames_go_over_the_air_too(study):
    section = attacks.over_the_air(study, None)
    found = {e["attack"]: e for e in section["entries"] if e["psr_db"] == -7}
    assert (
        found["pgd, over_the_air"]["median_link_loss_db"]
        <= 1.5
        < found["pgd"]["median_link_loss_db"]
    )
    assert not section["is_simulated"] and found["pgd"]["accuracy"]["rate"] < 0.5


def test_the_results_of_the_first_release_still_open():
    found = iqduel.Evaluation.read(ROOT / "tests/released/results.json")
    assert (found.model, found.breaking_psr_db) == ("hop-cldnn", None)
    assert found.clean_accuracy.value == found.results["clean"]["accuracy"]["rate"] > 0.5


@pytest.mark.parametrize(("spread", "in_flight"), [(False, 1), (True, 4)])
def test_only_a_spread_evaluation_has_several_calls_in_flight(duel, monkeypatch, spread, in_flight):
    def stop(client, *_):
        raise InterruptedError(client._pacing.calls_in_flight)

    monkeypatch.setattr("iqduel.evaluation.run.Study", stop)
    with pytest.raises(InterruptedError, match=str(in_flight)):
        iqduel.evaluate(duel, "fixed-cnn", spread=spread)
