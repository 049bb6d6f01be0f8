import numpy as np
import pytest

import iqduel
from iqduel_services.training.empty_class import empty_class
from iqduel_services.training.leeway import share_out


def test_false_alarms_go_to_the_label_where_they_stop_the_attack():
    """Label 0 is reached at any threshold. Label 1 is safe if 7% of its frames are flagged."""
    clean, labels = np.tile(np.linspace(-0.5, 0.5, 1000), 2), np.arange(2).repeat(1000)
    reached = np.where(np.eye(2)[np.arange(100) % 2], np.inf, [-2.0, 0.455])
    thresholds = np.quantile(clean, 0.96) + share_out(clean, labels, reached)
    assert thresholds[0] == pytest.approx(0.5) and 0.42 < thresholds[1] < 0.44


@pytest.mark.parametrize(("kind", "expected"), [("fixed", 11), ("hop", None)])
def test_the_empty_class_is_found_by_its_samples(kind, expected):
    frames = iqduel.simulate(kind, 480, [-20, 0, 10])
    assert empty_class(list(dict.fromkeys(frames.labels)), frames) == expected
