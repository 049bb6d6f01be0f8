"""Runs every part of an evaluation that applies, and writes its folder."""

import shutil
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from iqduel.evaluation import attacks, defence
from iqduel.evaluation.hiding import hiding, own_waveform
from iqduel.evaluation.receivers import behind_receivers
from iqduel.evaluation.report import check_report_free, write_report
from iqduel.evaluation.study import EvaluationSettings, Study
from iqduel.frames import Array, Frames
from iqduel.model_names import split_model_name
from iqduel.rpc.duel import Duel
from iqduel.v1.perturbation_pb2 import GeneratorInfo


def evaluate(
    duel: Duel,
    model: str,
    folder: Path,
    settings: EvaluationSettings,
    data: Frames | None = None,
    data_name: str = "",
    announce: Callable[[str], None] = lambda _step: None,
    *,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Returns what results.json holds. Run again after an interruption, it resumes."""
    check_report_free(folder, overwrite=overwrite)
    study = Study(duel.repeatable(), model, data, settings, folder / ".progress", announce)
    card = study.card
    results: dict[str, Any] = {
        "format_version": 1,
        "iqduel_version": version("iqduel"),
        "model": {
            "name": study.name,
            "version": study.version,
            "classes": card.classes,
            "recipe": card.recipe,
        },
        "data": {
            "source": data_name or f"the {study.simulator} simulator",
            "frames": len(study.frames),
            "runs": len(np.unique(study.runs)),
        },
        "settings": asdict(settings),
        "clean": attacks.clean_accuracy(study),
        "digital": attacks.under_attack(study),
        "left_out": {},
    }
    results["warnings"] = list(attacks.warnings_about(results["digital"]))
    results["attack_ms_per_frame"] = attacks.attack_times(study)

    shape = card.classes, card.frame_length
    others = [
        m.name
        for m in duel.models()
        if m.name != study.name and (tuple(m.classes), m.frame_length) == shape
    ]
    generators = [
        info
        for info in duel.generators()
        if study.name in (split_model_name(each)[0] for each in info.listeners)
        and own_waveform(info, 0) is not None
    ]
    too_small = "" if settings.costly_frames else "this report is a small one"
    no_guard = "" if card.thresholds else "the model has no guard"
    parts: dict[str, tuple[str, Callable[[], Any]]] = {
        "transfer": (
            too_small or ("" if others else "no other model has these classes"),
            lambda: attacks.transfer(study, others),
        ),
        "over_the_air": (
            too_small
            or (
                ""
                if study.simulator
                else "it needs noise-free frames, and no simulator makes these classes"
            ),
            lambda: attacks.over_the_air(study, study.simulator or ""),
        ),
        "hiding": (
            too_small
            or ("" if generators else "no generator of PSK or QAM was trained against it"),
            lambda: [_hiding(study, info, others) for info in generators],
        ),
        "receivers": (too_small, lambda: behind_receivers(study)),
        "guard": (no_guard, lambda: defence.guard(study)),
        "against_guard": (no_guard, lambda: defence.against_guard(study)),
    }
    for name, (obstacle, measure) in parts.items():
        if obstacle:
            results["left_out"][name] = obstacle
        else:
            results[name] = measure()

    announce("drawing")
    write_report(results, _example(study), card.sample_rate_hz, folder, overwrite=overwrite)
    shutil.rmtree(folder / ".progress")
    return results


def _hiding(study: Study, info: GeneratorInfo, others: list[str]) -> dict[str, Any]:
    study.announce(f"listening to the generator {info.name}")
    clean, votes = own_waveform(info, study.settings.seed), study.settings.costly_frames // 2 + 1
    assert clean is not None
    ways = hiding(study.duel, info, clean, [study.model, *others], votes, study.settings.seed)
    entries = [
        way._asdict() | {"heard": {name: each._asdict() for name, each in way.heard.items()}}
        for way in ways
    ]
    return {"generator": info.name, "label": info.label, "votes": votes, "entries": entries}


def _example(study: Study) -> dict[str, Array]:
    """One frame at each stage, by caption: if possible, one that was fooled and restored."""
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
    return stages
