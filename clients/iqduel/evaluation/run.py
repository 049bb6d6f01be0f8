"""Runs every part of an evaluation that applies, and writes its folder."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from iqduel.card import rates_differ
from iqduel.errors import InvalidInput
from iqduel.evaluation import attacks, defence
from iqduel.evaluation.breaking import Thresholds, bare_thresholds, breaking, differences
from iqduel.evaluation.examples import Examples, examples
from iqduel.evaluation.hiding import hiding_sections, suited_generators
from iqduel.evaluation.receivers import behind_receivers
from iqduel.evaluation.report import check_report_free, write_report
from iqduel.evaluation.result import FORMAT_VERSION, Evaluation
from iqduel.evaluation.study import FULL, QUICK, EvaluationSettings, Study
from iqduel.files.reading import read
from iqduel.frames import Frames
from iqduel.rpc.duel import Duel
from iqduel.scratch import Scratch

MAX_MODELS = 8
_MAX_TRANSFER_MODELS = 3


def evaluate(
    duel: Duel,
    model: str | Sequence[str],
    data: Frames | str | Path | None = None,
    output: str | Path | None = None,
    *,
    full: bool = False,
    psr_db: float = QUICK.psr_db,
    seed: int = 0,
    spread: bool = False,
    overwrite: bool = False,
) -> Evaluation:
    """Measures how easily one model or several are fooled, all on the same frames.

    Args:
        duel: the services.
        model: `NAME` or `NAME@VERSION`, or a list of them to compare.
        data: labelled frames, or their file. By default, simulated ones.
        output: a folder for the report. With one, an interrupted run resumes.
        full: take ten times the frames.
        psr_db: the budget at which every attack is compared.
        seed: it chooses the frames, and the attacks' random draws.
        spread: keep several replicas busy. The results may then differ a little between runs.
        overwrite: whether a report in `output` may be replaced.
    """
    models, name = [model] if isinstance(model, str) else list(model), ""
    if isinstance(data, str | Path):
        name, length = Path(data).name, duel.card(models[0]).frame_length if models else None
        data = read(data, length)
    settings, folder = (
        replace(FULL if full else QUICK, psr_db=psr_db, seed=seed, spread=spread),
        Path(output) if output else None,
    )
    return run_evaluation(duel, models, folder, settings, data, name, overwrite=overwrite)


def run_evaluation(
    duel: Duel,
    models: Sequence[str],
    folder: Path | None,
    settings: EvaluationSettings,
    data: Frames | None = None,
    data_name: str = "",
    announce: Callable[[str], None] = lambda _step: None,
    *,
    overwrite: bool = False,
) -> Evaluation:
    if not 0 < len(models) <= MAX_MODELS:
        raise InvalidInput(f"a report is for 1 to {MAX_MODELS} models; got {len(models)}")
    with ExitStack() as stack:
        if folder:
            check_report_free(folder, len(models), overwrite=overwrite)
        progress = Path(folder or stack.enter_context(Scratch()), ".progress")
        duel = duel if settings.spread else duel.repeatable()
        studies = [Study(duel, x, data, settings, progress, announce) for x in models]
        _check_comparable(studies)
        found = [_measure(study, studies, data_name) for study in studies]
        results = found[0][0]
        if len(studies) > 1:
            results["others"] = [each[0] for each in found[1:]]
            names = [each[0]["model"]["title"] for each in found]
            results["differences"] = differences(names, [each[1] for each in found])
        if folder:
            announce("drawing")
            write_report(results, [each[2] for each in found], folder, overwrite=overwrite)
            shutil.rmtree(progress)
    return Evaluation.of(results)


def _check_comparable(studies: Sequence[Study]) -> None:
    if len({study.model for study in studies}) < len(studies):
        raise InvalidInput("the same version of a model is given twice")
    for study in studies[1:]:
        if not np.array_equal(study.frames.samples, studies[0].frames.samples):
            raise InvalidInput(
                f"{studies[0].name} and {study.name} are for different simulators; "
                "give --data that both take"
            )


def _measure(
    study: Study, compared: Sequence[Study], data_name: str
) -> tuple[dict[str, Any], Thresholds, Examples]:
    card, settings, thresholds = study.card, study.settings, bare_thresholds(study)
    is_alone = [each.name for each in compared].count(study.name) == 1
    section = breaking(study, thresholds)
    results: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "iqduel_version": version("iqduel"),
        "model": {
            "name": study.name,
            "version": study.version,
            "title": study.name if is_alone else study.model,
            "classes": card.classes,
            "recipe": card.recipe,
        },
        "data": {
            "source": f"the {study.simulator} simulator"
            if study.simulator
            else data_name or "the caller",
            "frames": len(study.frames),
            "runs": len(np.unique(study.runs)),
        },
        "settings": asdict(settings),
        "breaking_psr_db": section["bare"]["median"],
        "breaking": section,
        "clean": attacks.clean_accuracy(study),
        "digital": attacks.under_attack(study),
        "left_out": {},
    }
    results["warnings"] = list(attacks.warnings_about(results["digital"]))
    results["attack_ms_per_frame"] = attacks.attack_times(study)

    others, generators = _other_models(study, compared), suited_generators(study)
    too_small = "" if settings.costly_frames else "this report is a small one"
    no_guard = "" if card.thresholds else "the model has no guard"
    parts: dict[str, tuple[str, Callable[[], Any]]] = {
        "transfer": (
            too_small or ("" if others else "no other model takes these frames"),
            lambda: attacks.transfer(study, others),
        ),
        "over_the_air": (too_small, lambda: attacks.over_the_air(study, study.simulator)),
        "hiding": (
            too_small
            or ("" if generators else "no generator of PSK or QAM was trained against it"),
            lambda: hiding_sections(study, generators, others),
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
    return results, thresholds, examples(study)


def _other_models(study: Study, compared: Sequence[Study]) -> list[str]:
    """A few that take the same frames and know their classes, those in the report first."""
    labels, rate = {name.casefold() for name in study.truth.tolist()}, study.frames.sample_rate_hz
    found = [
        each.name if each.name != study.name else each.model
        for each in compared
        if each is not study
    ]
    for info in study.duel.models():
        is_off_rate = not info.symbol_samples and rates_differ(rate, info.sample_rate_hz)
        takes_them = info.frame_length == study.card.frame_length and not is_off_rate
        if takes_them and labels <= {name.casefold() for name in info.classes}:
            found += [] if info.name in (study.name, *found) else [info.name]
    return found[:_MAX_TRANSFER_MODELS]
