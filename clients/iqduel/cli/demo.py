"""`iqduel demo`."""

from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

import iqduel
from iqduel import pipeline
from iqduel.cli import options as opt
from iqduel.cli.evaluate import with_progress
from iqduel.cli.printing import note, print_json, print_table
from iqduel.cli.summaries import print_summary
from iqduel.evaluation.report import PAGE, check_report_free
from iqduel.evaluation.study import SMALL
from iqduel.files.atomic import check_free
from iqduel.files.writing import as_capture
from iqduel.signals.band import simulate_capture

_MODEL, _FRAMES, _SNR_DB, _PSR_DB = "hop-cldnn", 200, 10, -10
_AIMED_FRAMES = 32
_PICTURE, _CAPTURE_SEED, _CAPTURE_SNR_DB = "capture.png", 3, 20


def demo(
    report: Annotated[
        Path | None, Option(help="End by screening a capture, and writing a small report here.")
    ] = None,
    store: opt.StoreOption = None,
    local: Annotated[bool, Option("--local", hidden=True)] = True,
    overwrite: opt.Overwrite = False,
    as_json: opt.Json = False,
) -> None:
    """Start all three services, and send frames from transmitter to classifier to guard."""
    if report:
        check_report_free(report, overwrite=overwrite)
        if report.exists():
            check_free([report / _PICTURE], overwrite=overwrite)
    note("starting the classifier, perturbation and guard services")
    frames = iqduel.simulate("hop", _FRAMES, _SNR_DB, seed=1)
    with iqduel.local(store) as duel:
        sent = {
            "clean": frames,
            "noise": duel.perturb(frames, _MODEL, attack="noise", psr_db=_PSR_DB).frames,
            "attacked": duel.perturb(frames, _MODEL, psr_db=_PSR_DB).frames,
            "aimed at the guard": duel.perturb(
                frames[:_AIMED_FRAMES], _MODEL, psr_db=_PSR_DB, against_guard=True
            ).frames,
        }
        rows = {}
        for name, signal in sent.items():
            screened = duel.screen(signal, _MODEL)
            rows[name] = {
                "accuracy": np.mean(duel.classify(signal, _MODEL).labels == signal.labels),
                "flagged": screened.flagged.mean(),
                "guarded_accuracy": np.mean(screened.labels == signal.labels),
            }
        if as_json:
            print_json(rows)
        else:
            print(f"\n{_MODEL} on hopping frames at SNR {_SNR_DB} dB.")
            print(f"The noise and the attack, AWFGS-MIFGSM, both have a PSR of {_PSR_DB} dB.\n")
            table = [
                (name, len(sent[name]), *(f"{share:.1%}" for share in row.values()))
                for name, row in rows.items()
            ]
            print_table(("sent", "frames", "accuracy", "flagged", "guarded accuracy"), table)
            print(flush=True)
        if report:
            _screen_a_capture(duel, report / _PICTURE, overwrite, as_json)
            with_progress(duel, [_MODEL], report, SMALL, overwrite)
            note(f"wrote {report / PAGE}")


def _screen_a_capture(duel: iqduel.Duel, picture: Path, overwrite: bool, quiet: bool) -> None:
    capture, sent = simulate_capture(None, [_CAPTURE_SNR_DB], _CAPTURE_SEED)
    picture.parent.mkdir(parents=True, exist_ok=True)
    outputs = pipeline.Outputs(picture=picture, overwrite=overwrite)
    found = pipeline.screen(duel, as_capture(capture), outputs=outputs)
    if not quiet:
        print(f"A simulated capture, in which {', '.join(sent)} were sent in turn.\n")
        print_summary(found, as_json=False)
        print(flush=True)
    note(f"wrote {picture}")
