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
def test_a_receivers_filter_is_neither_an_attack_nor_unfamiliar(duel, model):
    frames = iqduel.simulate(model.split("-")[0], 240, 10, seed=22)
    wide, narrow = (
        duel.screen(signal.oaconvolve(frames.samples, taps[None], "same", axes=1), model)
        for taps in (signal.firwin(63, 0.9), signal.firwin(63, 0.8))
    )
    assert np.mean(wide.verdicts == "clean") > 0.85
    assert np.mean(narrow.labels == frames.labels) > 0.8


@pytest.mark.parametrize(("attack", "origin"), [("pgd", "gradient"), ("deepfool", "optimization")])
def test_attacks_are_flagged_named_and_undone(duel, hop, attack, origin):
    sent = duel.perturb(hop.with_samples(hop.samples * 1e-3), MODEL, attack=attack).samples
    screened = duel.screen(sent, MODEL)
    assert screened.flagged.mean() > 0.92
    assert np.mean(screened.origins == origin) > 0.7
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


@pytest.mark.parametrize("policy", ["learned", "paper"])
def test_an_attack_aimed_at_the_guard_gets_through(duel, fixed, policy):
    guard = {"policy": policy, "false_alarm": 0.2}
    sent = duel.perturb(fixed[:24], "fixed-cnn", against_guard=True, psr_db=-5, **guard)
    labels = duel.screen(sent.samples, "fixed-cnn", **guard).labels
    assert np.array_equal(sent.succeeded, (labels != "") & (labels != fixed.labels[:24]))
    assert sent.succeeded.mean() > 0.9
