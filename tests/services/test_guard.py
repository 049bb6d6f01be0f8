import numpy as np
import pytest
from scipy import signal

import iqduel
from iqduel.signals.simulate import SNR_GRID_DB
from iqduel.v1.frame_pb2 import IqFrame
from iqduel.v1.guard_pb2 import ScreenRequest
from iqduel.v1.guard_pb2_grpc import GuardServiceStub

MODEL = "hop-cldnn"


@pytest.mark.parametrize("policy", ["learned", "paper"])
@pytest.mark.parametrize("false_alarm", [None, 0.01, 0.2])
def test_false_alarms_are_as_asked(duel, policy, false_alarm):
    frames = iqduel.simulate("fixed", 3600, SNR_GRID_DB, seed=21)
    screened = duel.screen(frames, "fixed-cnn", policy=policy, false_alarm=false_alarm)
    assert screened.flagged.mean() == pytest.approx(false_alarm or 0.05, rel=0.3, abs=0.005)
    untouched = ~screened.flagged
    assert screened.samples[untouched].tobytes() == frames.samples[untouched].tobytes()


@pytest.mark.parametrize("model", ["hop-cldnn", "hop-resnet", "hop-lstm", "fixed-cnn"])
def test_a_cheap_receiver_is_neither_an_attack_nor_unfamiliar(duel, model):
    kind = model.split("-")[0]
    frames = iqduel.simulate(kind, 240, 15, seed=22, classes=["QPSK"])
    time, x = np.arange(frames.frame_length), frames.samples
    x = x * np.exp(2j * np.pi * time * (1 / 40 if kind == "hop" else 3 / 200))
    faulty = {
        "filter": signal.oaconvolve(x, signal.firwin(63, 0.8)[None], "same", axes=1),
        "spur": x + 0.3 * np.exp(1.3j * time),
        "gain step": x * np.where(time < len(time) / 3, 1, 2),
        "imbalance": x.real + 1.12j * (x.imag + 0.087 * x.real),
        "ADC": np.round(6 * x),
    }
    for fault, heard in faulty.items():
        screened = duel.screen(heard, model)
        assert np.mean(screened.verdicts == "clean") > 0.9, fault
        assert np.mean(screened.labels == "QPSK") > 0.85, fault


@pytest.mark.parametrize("model", ["hop-cldnn", "hop-resnet", "hop-lstm"])
def test_another_hop_set_is_clean_and_rightly_named(duel, model):
    frames = iqduel.simulate("hop", 120, 10, 23, hops_hz=[-11_300, 700, 15_900], dwell_samples=410)
    screened = duel.screen(frames, model)
    assert np.mean((screened.verdicts == "clean") & (screened.labels == frames.labels)) > 0.95


def test_only_flagged_frames_are_restored_unless_all_scores_are_asked_for(duel, fixed):
    quick, full = (
        duel.screen(fixed, "fixed-cnn", false_alarm=0.3, all_scores=a) for a in (False, True)
    )
    assert np.array_equal(quick.verdicts, full.verdicts) and np.array_equal(
        quick.labels, full.labels
    )
    assert 0 < quick.flagged.sum() < len(fixed)
    for name, scores in quick.scores.items():
        given = quick.flagged | (name in ("suspicion", "novelty"))
        assert np.array_equal(np.isfinite(scores), given) and np.isfinite(full.scores[name]).all()
        assert scores[given] == pytest.approx(full.scores[name][given], abs=1e-3)


def test_the_witness_stops_most_of_an_attack_that_knows_it(duel, hop):
    bare, aimed = (
        duel.perturb(hop[:32], MODEL, attack="auto", psr_db=-18, against_guard=guard)
        for guard in (False, True)
    )
    assert aimed.succeeded.mean() < 0.1 and bare.succeeded.mean() > 0.5


@pytest.mark.parametrize(("attack", "origin"), [("pgd", "gradient"), ("deepfool", "optimization")])
def test_attacks_are_flagged_named_and_undone(duel, hop, attack, origin):
    sent = duel.perturb(hop.with_samples(hop.samples * 1e-3), MODEL, attack=attack).samples
    screened = duel.screen(sent, MODEL)
    assert screened.flagged.mean() > 0.92
    assert np.mean(screened.origins == origin) > 0.55
    assert np.mean(screened.labels == hop.labels) > 0.75
    restored = screened.verdicts == "restored"
    assert np.array_equal(
        duel.classify(screened.samples[restored], MODEL).labels, screened.labels[restored]
    )
    assert np.std(screened.samples[restored]) == pytest.approx(np.std(sent), rel=0.2)


@pytest.mark.parametrize("policy", ["learned", "paper"])
def test_a_rejected_frame_has_no_label_and_no_samples(duel, fixed, policy):
    sent = duel.perturb(fixed, "fixed-cnn", attack="pgd", psr_db=-5).samples
    screened = duel.screen(sent, "fixed-cnn", policy=policy, false_alarm=0.5)
    rejected = screened.verdicts == "rejected"
    assert (
        rejected.any()
        and not screened.samples[rejected].any()
        and set(screened.labels[rejected]) == {""}
    )


def test_stated_labels_and_snrs_are_ignored(duel, fixed):
    def suspicion(**stated):
        frames = [IqFrame(samples=samples.tobytes(), **stated) for samples in fixed.samples]
        request = ScreenRequest(model="fixed-cnn", frames=frames)
        answer = GuardServiceStub(duel.connections["guard"].channel).Screen(request, 60)
        return [result.suspicion for result in answer.results]

    assert suspicion(label="BPSK", snr_db=-20) == pytest.approx(suspicion(), abs=1e-3)


def test_a_strange_signal_is_unfamiliar_and_untouched(duel):
    chirps = np.exp(1j * np.pi * np.arange(-64, 64) ** 2 / np.array([[200], [300], [400]]))
    heard = iqduel.Channel(snr_db=20, max_timing_offset_samples=0).apply(chirps)
    screened = duel.screen(heard, "fixed-cnn")
    assert set(screened.verdicts) == {"unfamiliar"} and set(screened.labels) == {""}
    assert not screened.flagged.any() and np.array_equal(screened.samples, heard.samples)


@pytest.mark.parametrize("attack", ["auto", "pgd"])
@pytest.mark.parametrize("policy", ["learned", "paper"])
def test_a_large_attack_aimed_at_the_guard_gets_through(duel, fixed, policy, attack):
    guard = {"policy": policy, "false_alarm": 0.2}
    sent = duel.perturb(
        fixed[:24], "fixed-cnn", attack=attack, against_guard=True, psr_db=-5, **guard
    )
    labels = duel.screen(sent.samples, "fixed-cnn", **guard).labels
    assert np.array_equal(sent.succeeded, (labels != "") & (labels != fixed.labels[:24]))
    assert sent.succeeded.mean() > 0.9


def test_an_attack_on_an_empty_channel_makes_no_accepted_signal(duel):
    empty = iqduel.simulate("fixed", 48, seed=24, classes=["noise"])
    bare, aimed = (
        duel.perturb(empty, "fixed-cnn", attack="auto", psr_db=-20, against_guard=guard)
        for guard in (False, True)
    )
    assert bare.succeeded.mean() > 0.8 and aimed.succeeded.mean() < 0.1
    assert np.mean(duel.screen(empty, "fixed-cnn").labels == "noise") > 0.9
