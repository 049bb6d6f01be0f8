import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import iqduel
from iqduel.fingerprints import fingerprints, lookup_keys

FRAMES = iqduel.simulate("fixed", 2000, [0, 200], seed=1).samples


def recognised(samples, training):
    return np.isin(lookup_keys(samples), fingerprints(training)).any(axis=1)


@pytest.mark.parametrize("kind", ["hop", "fixed"])
def test_fresh_noise_free_frames_match_no_others(kind):
    training, fresh = (iqduel.simulate(kind, n, None, n).samples for n in (3000, 1000))
    assert not recognised(fresh, training).any()


@given(st.floats(-20, 20))
def test_every_frame_is_recognised_at_any_amplitude(exponent):
    assert recognised(FRAMES * np.float32(10**exponent), FRAMES).all()


def test_most_frames_are_recognised_after_storing_as_16_bit_integers():
    stored = np.rint(FRAMES.view(np.float32) * 5000).view(np.complex64)
    assert recognised(stored, FRAMES).mean() > 0.5
