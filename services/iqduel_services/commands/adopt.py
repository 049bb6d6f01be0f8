"""`iqduel adopt`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from iqduel.cli import options as opt
from iqduel.cli.options import Reading, split_names
from iqduel.cli.printing import note, progress_bars, report
from iqduel_services.commands import load_tensorflow, open_store
from iqduel_services.commands.options import Name, SymbolSamples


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
    guard_steps: Annotated[
        int | None, Option(min=0, help="By default as many as train takes. 0 trains no guard.")
    ] = None,
    seed: opt.Seed = 0,
    store: opt.StoreOption = None,
    as_json: opt.Json = False,
) -> None:
    """Put your own Keras classifier in the store. No code from its file is run."""
    load_tensorflow()
    from iqduel_services.models.importers import keras_file
    from iqduel_services.models.publishing import check_new_name, publish
    from iqduel_services.training import workflows
    from iqduel_services.training.classifier import with_accuracy
    from iqduel_services.training.diagnosis import diagnose
    from iqduel_services.training.sources import with_known_labels

    check_new_name(models := open_store(store), name)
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
    model = model.with_card(
        sample_rate_hz=sample_rate,
        symbol_samples=symbol_samples,
        recipe={"adopted": model_file.name},
    )
    origin = f"adopted from {model_file.name}"
    if frames and guard_steps != 0:
        with (
            progress_bars() as progress,
            workflows.guarding(models, name, model, frames, progress, guard_steps, seed) as model,
        ):
            version = publish(models, name, model, origin)
    else:
        version = publish(models, name, model, origin)
    facts = {
        "model": name,
        "version": version.number,
        "frame_length": model.card.frame_length,
        "accuracy": model.card.accuracy,
    }
    report(facts | {"guard": bool(model.guard_networks)}, as_json, {"warnings": warnings})
