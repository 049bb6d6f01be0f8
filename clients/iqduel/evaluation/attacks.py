"""How easily the classifier is fooled."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any

import numpy as np

from iqduel.evaluation.rates import Rate, balanced, rate_of
from iqduel.evaluation.study import FIXED_BUDGET, Study
from iqduel.frames import Array, Frames, rms, unit_power
from iqduel.link.analysis import analyse
from iqduel.signals.channel import Channel
from iqduel.signals.link import QpskLink
from iqduel.signals.simulate import simulate

Section = dict[str, Any]
TRANSFER_PSR_DB = -5.0
_AIR_PSR_DB = (-13.0, -10.0, -7.0)
_MAX_SNR_GROUPS = 26


def clean_accuracy(study: Study) -> Section:
    return _scored(study, study.predicted, np.arange(len(study.frames)))


def under_attack(study: Study) -> Section:
    """Every attack at the headline budget, and at each budget of the sweep."""
    settings, rows = study.settings, study.attacked
    truth, attacks = study.truth[rows], {}
    survived = study.predicted[rows] == truth
    for attack in ("noise", *settings.attacks):
        trial = study.trial(attack, settings.psr_db)
        changed = trial.psr_db[np.isfinite(trial.psr_db)]
        attacks[attack] = _scored(study, trial.labels, rows) | {
            "median_psr_db": float(np.median(changed)) if changed.size else None,
            "unchanged": study.rate(np.isneginf(trial.psr_db) & ~trial.succeeded, rows),
            "by_psr": [
                {"psr_db": psr_db, **study.rate(_right_at(study, attack, psr_db), rows)}
                for psr_db in sorted({settings.psr_db, *settings.sweep_psr_db})
            ],
        }
        survived &= trial.labels == truth
    return {
        "path": "digital",
        "unattacked": _scored(study, study.predicted[rows], rows),
        "attacks": attacks,
        "worst_case": {
            "accuracy": study.rate(survived, rows),
            "balanced_accuracy": balanced(survived, truth),
        },
    }


def attack_times(study: Study) -> dict[str, float]:
    """Milliseconds a frame, through the service."""
    trials = {
        attack: study.trial(attack, study.settings.psr_db) for attack in study.settings.attacks
    }
    return {
        attack: 1000 * float(trial.seconds) / len(trial.labels) for attack, trial in trials.items()
    }


def transfer(study: Study, others: list[str]) -> Section:
    """Mobility is the share of frames that fool their source which fool the target too."""
    everything = np.arange(len(study.frames))
    rows = everything[study.strong(everything)][: 2 * study.settings.costly_frames]
    frames, entries = study.frames[rows], []
    models = {study.name: study.model} | {name: name for name in others}
    for source in models:
        for attack in ("noise", "pgd", "awfgs-mifgsm"):
            trial = study.trial(attack, TRANSFER_PSR_DB, frames, models[source])
            for target, model in models.items():
                labels = study.duel.classify(trial.samples, model).labels
                right = study.card.spell(labels) == frames.labels
                mobility = study.rate(~right[trial.succeeded], rows[trial.succeeded])
                entries.append(
                    {
                        "attack": attack,
                        "source": source,
                        "target": target,
                        "accuracy": study.rate(right, rows),
                        "mobility": mobility,
                    }
                )
    return {
        "path": "digital",
        "psr_db": TRANSFER_PSR_DB,
        "models": list(models),
        "entries": entries,
    }


def over_the_air(study: Study, simulator: str | None) -> Section:
    """Frames are perturbed, and then each goes through its own channel.

    They are the simulator's, without noise, or else the strongest that the data has.
    """
    count, seed, channel = study.settings.costly_frames, study.settings.seed, Channel()
    classes = [name for name in study.card.classes if name != "noise"]
    frames = simulate(simulator, 2 * count, None, seed, classes) if simulator else _strongest(study)
    own = analyse(
        unit_power(frames.samples), np.asarray(frames.labels).tolist(), study.card.symbol_samples
    )
    link = QpskLink.simulate(count // 3, seed) if simulator == "hop" else None

    def heard(samples: Array) -> dict[str, Rate]:
        received = channel.apply(frames.with_samples(samples), seed)
        found = {
            "accuracy": rate_of(study.duel.classify(received, study.model).labels == frames.labels)
        }
        if study.card.thresholds:
            screened = study.duel.screen(received, study.model)
            found |= {
                "flagged": rate_of(screened.flagged),
                "guarded_accuracy": rate_of(screened.labels == frames.labels),
            }
        return found

    entries = []
    ways: dict[str, tuple[str, dict[str, Any]]] = {
        "noise": ("noise", {}),
        "pgd": ("pgd", {"norm": "l2", "steps": 20}),
        "pgd, over_the_air": ("pgd", {"over_the_air": True}),
    }
    for name, (attack, options) in ways.items():
        for psr_db in _AIR_PSR_DB:
            sent = study.trial(attack, psr_db, frames, **options).samples
            costs = own.costs((sent - frames.samples) / rms(frames.samples).astype(np.float32))
            median_db = min(float(np.median([cost.loss_db for cost in costs])), 99.0)
            entry = {
                "attack": name,
                "psr_db": psr_db,
                "median_link_loss_db": median_db,
                **heard(sent),
            }
            if link:
                entry["link_loss_db"] = min(
                    link.loss_db(study.trial(attack, psr_db, link.frames, **options).samples), 99.0
                )
            entries.append(entry)
    return {
        "path": "over the air",
        "snr_db": channel.snr_db,
        "is_simulated": bool(simulator),
        "clean": heard(frames.samples),
        "entries": entries,
    }


def _strongest(study: Study) -> Frames:
    levels = np.zeros(len(study.frames)) if study.frames.snr_db is None else study.frames.snr_db
    order = np.argsort(-np.nan_to_num(levels), kind="stable")
    return study.frames[order[: 2 * study.settings.costly_frames]]


def warnings_about(section: Section) -> Iterator[str]:
    """Signs that the gradients are misleading, so that the model only seems robust."""
    attacks = section["attacks"]
    for name in (name for name in attacks if name != "noise"):
        curve = attacks[name]["by_psr"]
        for point, noise in zip(curve, attacks["noise"]["by_psr"], strict=True):
            if name in FIXED_BUDGET and point["low"] > noise["high"]:
                yield f"Noise does more harm than {name} at {point['psr_db']:g} dB."
        for less, more in combinations(curve, 2):
            if more["low"] > less["high"]:
                yield f"{name} does less harm at {more['psr_db']:g} than at {less['psr_db']:g} dB."
                break
    if "fgsm" in attacks and (stuck := attacks["fgsm"]["unchanged"])["count"]:
        yield f"The gradient is zero on {stuck['count']} of {stuck['total']} frames."


def _right_at(study: Study, attack: str, psr_db: float) -> Array:
    truth = study.truth[study.attacked]
    if attack in ("noise", *FIXED_BUDGET) or psr_db == study.settings.psr_db:
        return study.trial(attack, psr_db).labels == truth
    # A minimal attack succeeds within a budget if what it found under the widest cap fits.
    widest = study.trial(attack, max(study.settings.psr_db, *study.settings.sweep_psr_db))
    return ~(widest.succeeded & (widest.psr_db <= psr_db))


def _scored(study: Study, labels: Array, rows: Array) -> Section:
    truth, classes = study.truth[rows], study.card.classes
    right = labels == truth
    by_snr = [
        {"snr_db": snr_db, **study.rate(right[inside], rows[inside])}
        for snr_db, inside in study.snr_groups(rows, _MAX_SNR_GROUPS)
    ]
    return {
        "accuracy": study.rate(right, rows),
        "balanced_accuracy": balanced(right, truth),
        "by_snr": by_snr,
        "confusion": [
            [int(np.sum((truth == t) & (labels == p))) for p in classes] for t in classes
        ],
    }
