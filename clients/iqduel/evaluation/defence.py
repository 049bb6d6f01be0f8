"""What the guard buys, and what an attacker who knows it gets back."""

from typing import Any

import numpy as np

from iqduel.evaluation.attacks import Section
from iqduel.evaluation.rates import roc
from iqduel.evaluation.study import Study
from iqduel.results import Screened

_SCORES = {
    "learned": ("suspicion", "reconstruction_error", "kl"),
    "paper": ("reconstruction_error", "kl"),
}


def guard(study: Study) -> Section:
    """Attack figures are for frames from 0 dB up that were classified rightly before."""
    duel, model, everything = study.duel, study.model, np.arange(len(study.frames))
    right = study.predicted == study.truth
    eligible = (right & study.strong(everything))[study.attacked]
    rows, strong = study.attacked[eligible], study.strong(everything)
    section: Section = {"path": "digital", "policies": {}, "roc": {}}
    for policy, scores in _SCORES.items():
        study.announce(f"screening with the {policy} policy")
        clean = duel.screen(study.frames, model, policy=policy, all_scores=True)
        attacks: dict[str, Any] = {}
        caught: list[tuple[Screened, Any]] = []
        for attack in ("noise", *study.settings.attacks):
            trial = study.trial(attack, study.settings.psr_db)
            screened = duel.screen(trial.samples, model, policy=policy, all_scores=True)
            counted = eligible & (trial.succeeded | (attack == "noise"))
            attacks[attack] = {
                "flagged": study.rate(screened.flagged[counted], study.attacked[counted]),
                "accuracy_before": study.rate(trial.labels[eligible] == study.truth[rows], rows),
                "accuracy_after": study.rate(screened.labels[eligible] == study.truth[rows], rows),
            }
            caught += [(screened, counted)] if attack != "noise" else []
        section["policies"][policy] = {
            "false_alarms": study.rate(clean.flagged, everything),
            "clean_accuracy_after": study.rate(clean.labels == study.truth, everything),
            "attacks": attacks,
        }
        for score in scores:
            attacked = np.concatenate(
                [screened.scores[score][counted] for screened, counted in caught]
            )
            if attacked.size:
                section["roc"][f"{policy}: {score.replace('_', ' ')}"] = roc(
                    clean.scores[score][strong], attacked
                )
    return section


def against_guard(study: Study) -> Section:
    everything = np.arange(len(study.frames))
    rows = everything[(study.predicted == study.truth) & study.strong(everything)]
    rows, entries = rows[: max(study.settings.costly_frames, 16)], []
    for psr_db in sorted({-20.0, study.settings.psr_db}) if rows.size else ():
        trial = study.trial(
            "auto",
            psr_db,
            study.frames[rows],
            against_guard=True,
            restarts=study.settings.guard_restarts,
        )
        labels = study.duel.screen(trial.samples, study.model).labels
        wrong = (labels != "") & (labels != study.truth[rows])
        unguarded = study.trial("auto", psr_db, study.frames[rows]).succeeded
        entries.append(
            {
                "psr_db": psr_db,
                "accepted_and_wrong": study.rate(wrong, rows),
                "wrong_without_guard": study.rate(unguarded, rows),
            }
        )
    return {"path": "digital", "entries": entries}
