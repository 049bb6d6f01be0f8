"""A few frames to show, clean and attacked."""

from typing import NamedTuple

import numpy as np

from iqduel.card import Card
from iqduel.evaluation.study import Study
from iqduel.frames import Array

_CLASSES_SHOWN = 4


class Examples(NamedTuple):
    card: Card
    stages: dict[str, Array]
    """One frame at each stage, by caption: if possible, one that was fooled and restored."""
    pairs: dict[str, tuple[Array, Array]]
    """For a few classes, their strongest frame before and after PGD, by caption."""


def examples(study: Study) -> Examples:
    rows, trial = study.attacked, study.trial("pgd", study.settings.psr_db)
    merit = 100.0 * (study.predicted[rows] == study.truth[rows]) + 100 * trial.succeeded
    if study.frames.snr_db is not None:
        merit += np.nan_to_num(study.frames.snr_db[rows]).clip(-40, 40)
    screened = study.duel.screen(trial.samples, study.model) if study.card.thresholds else None
    row = int(np.argmax(merit + (100 * (screened.verdicts == "restored") if screened else 0)))
    stages = {
        f"Clean: {study.predicted[row]}": study.frames.samples[row],
        f"PGD: {trial.labels[row]}": trial.samples[row],
    }
    if screened and screened.verdicts[row] == "restored":
        stages[f"Restored: {screened.labels[row]}"] = screened.samples[row]

    ranked = np.argsort(-merit, kind="stable")
    best = ranked[np.sort(np.unique(study.truth[ranked], return_index=True)[1])][:_CLASSES_SHOWN]
    pairs = {
        f"{study.truth[i][:14]} → {trial.labels[i][:14]}": (
            study.frames.samples[i],
            trial.samples[i],
        )
        for i in best
    }
    return Examples(study.card, stages, pairs)
