"""`iqduel train`, `adopt` and `calibrate`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from iqduel.bursts.front_end import Overrides, tuned_bursts
from iqduel.bursts.judge import JUDGED_FRAMES
from iqduel.card import Card
from iqduel.cli import options as opt
from iqduel.cli.options import Reading, expanded, split_names, store_path
from iqduel.cli.printing import note, progress_bars, report
from iqduel.errors import InvalidInput
from iqduel.files.recording import Recording
from iqduel.frames import Array, Frames, join
from iqduel_services.commands import load_tensorflow

Name = Annotated[str, Argument(help="The model's name in the store.")]
SymbolSamples = Annotated[
    float | None,
    Option(
        min=2,
        max=64,
        help="Samples a symbol in the training frames, so bursts can be resampled to it.",
    ),
]
_MAX_FRAMES_A_CAPTURE = 20_000


@expanded
def train(
    name: Name,
    data: Annotated[Path, Option(help="Labelled frames. 15% of each class and SNR is held out.")],
    reading: Reading,
    test: Annotated[Path | None, Option(help="Labelled frames to report the accuracy on.")] = None,
    frame_length: Annotated[int | None, Option(help="To cut an annotated recording into.")] = None,
    architecture: Annotated[str, Option(help="cnn, cldnn, resnet, lstm or deepconvnet.")] = "cnn",
    epochs: Annotated[
        int | None, Option(min=1, help="By default 40, within 300 to 12,000 steps.")
    ] = None,
    guard_steps: Annotated[
        int | None, Option(min=0, help="By default the classifier's. 0 trains no guard.")
    ] = None,
    symbol_samples: SymbolSamples = None,
    seed: opt.Seed = 0,
    store: opt.StoreOption = None,
    as_json: opt.Json = False,
) -> None:
    """Train a classifier and its guard. The same command resumes an interrupted run."""
    frames = reading.read(data, frame_length)
    tests = reading.read(test, frames.frame_length) if test else None
    load_tensorflow()
    from iqduel_services.models.store import Store, check_new_name
    from iqduel_services.training import workflows
    from iqduel_services.training.classifier import with_accuracy
    from iqduel_services.training.sources import check_test_frames

    check_new_name(name)
    tests = tests and check_test_frames(tests, frames)
    with progress_bars() as progress:
        version, model = workflows.train(
            Store(store_path(store)),
            name,
            frames,
            progress,
            architecture=architecture,
            epochs=epochs,
            guard_steps=guard_steps,
            symbol_samples=symbol_samples,
            seed=seed,
        )
    facts = {"model": name, "version": version, "held_out_accuracy": model.card.accuracy}
    if tests:
        facts["test_accuracy"] = with_accuracy(model, tests).card.accuracy
    report(facts, as_json)


def adopt(
    name: Name,
    model_file: Annotated[Path, Argument(help="A .keras or .h5 classifier.")],
    classes: Annotated[str, Option(help="Class names in the order of its outputs: A,B,C.")],
    scale: Annotated[str, Option(help="How its training frames were scaled: sum, rms or none.")],
    data: Annotated[
        Path | None, Option(help="Labelled frames, to check it and train a guard.")
    ] = None,
    format: opt.Format = None,
    class_names: opt.ClassNames = None,
    feature_layer: Annotated[
        str | None, Option(help="By default, what feeds its last layer.")
    ] = None,
    sample_rate: opt.SampleRate = None,
    symbol_samples: SymbolSamples = None,
    guard_steps: Annotated[int, Option(min=0, help="0 trains no guard.")] = 1000,
    seed: opt.Seed = 0,
    store: opt.StoreOption = None,
    as_json: opt.Json = False,
) -> None:
    """Put your own Keras classifier in the store. No code from its file is run."""
    load_tensorflow()
    from iqduel_services.models.importers import keras_file
    from iqduel_services.models.store import Store, check_new_name
    from iqduel_services.training import workflows
    from iqduel_services.training.classifier import with_accuracy
    from iqduel_services.training.diagnosis import diagnose
    from iqduel_services.training.sources import with_known_labels

    check_new_name(name)
    network = keras_file.load_keras(model_file)
    model = keras_file.adopt(network, split_names(classes), scale, feature_layer)
    frames, warnings = None, []
    if data:
        frames = Reading(format, sample_rate, class_names).read(data, model.card.frame_length)
        frames = with_known_labels(frames, model.card)
        model, sample_rate = with_accuracy(model, frames), frames.sample_rate_hz
        warnings = list(diagnose(network, model, frames, feature_layer))
        for warning in warnings:
            note(warning)
    card = replace(
        model.card,
        sample_rate_hz=sample_rate,
        symbol_samples=symbol_samples,
        recipe={"adopted": model_file.name},
    )
    model, models = replace(model, card=card), Store(store_path(store))
    if frames and guard_steps:
        with progress_bars() as progress:
            version = workflows.guard_adopted(
                models, name, model, frames, progress, steps=guard_steps, seed=seed
            )
    else:
        version = models.publish(name, model)
    facts = {
        "model": name,
        "version": version,
        "frame_length": card.frame_length,
        "accuracy": card.accuracy,
    }
    report(facts | {"guard": bool(frames and guard_steps)}, as_json, {"warnings": warnings})


@expanded
def calibrate(
    name: Name,
    data: Annotated[list[Path], Option(help="A capture known to be clean. Repeat it for more.")],
    reading: Reading,
    tuning: opt.Tuning,
    store: opt.StoreOption = None,
    as_json: opt.Json = False,
) -> None:
    """Set the guard's thresholds from your own clean captures, as a new version."""
    sources = [reading.open(path) for path in data]
    load_tensorflow()
    from iqduel_services.models.store import Store
    from iqduel_services.training.workflows import recalibrate

    models = Store(store_path(store))
    models.install_bundled()
    card = models.card(name, models.served_versions(name)[0])
    captures = []
    for source in sources:
        if isinstance(source, Recording) and tuning.applies_to(source):
            samples = _burst_frames(source, card, tuning.overrides)
        else:
            blocks = source.blocks(card.frame_length, 256)
            stride = source.frame_count(card.frame_length) // _MAX_FRAMES_A_CAPTURE + 1
            samples = join(Frames(frames.samples[::stride].copy()) for _, frames in blocks).samples
        captures.append(samples[samples.any(axis=1)])
    version = recalibrate(models, name, captures)
    report({"model": name, "version": version, "frames": sum(map(len, captures))}, as_json)


def _burst_frames(recording: Recording, card: Card, overrides: Overrides) -> Array:
    found: list[Frames] = []
    with recording.open() as file:
        for _, tuner in tuned_bursts(recording, card, overrides):
            found += tuner.read(recording.layout, file, tuner.pieces(JUDGED_FRAMES))
            if sum(map(len, found)) > _MAX_FRAMES_A_CAPTURE:
                break
    if not found:
        raise InvalidInput(f"{recording.paths[0]} has no burst as long as a frame")
    return np.asarray(join(found).samples)
