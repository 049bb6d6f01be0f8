"""`iqduel adopt`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from iqduel.cli import options as opt
from iqduel.cli.options import Reading, expanded, split_names
from iqduel.cli.printing import note, progress_bars, report
from iqduel.errors import InvalidInput
from iqduel.files.reading import all_frames
from iqduel.frames import to_iq
from iqduel_services.commands import load_tensorflow, open_store
from iqduel_services.commands.options import Name, SymbolSamples


@expanded
def adopt(
    name: Name,
    model_file: Annotated[
        Path, Argument(help="A classifier: .onnx, .keras, .h5, or a SavedModel's folder.")
    ],
    classes: Annotated[str, Option(help="Class names in the order of its outputs: A,B,C.")],
    reading: Reading,
    scale: Annotated[
        str,
        Option(
            help="How its frames were scaled: sum, rms, std, l2, peak or none. auto tries each."
        ),
    ] = "auto",
    input: Annotated[str, Option(help="What it takes: iq, or amplitude-phase.")] = "iq",
    frame_length: Annotated[
        int | None, Option(min=3, max=1 << 16, help="If its time axis is open.")
    ] = None,
    data: Annotated[
        Path | None, Option(help="Labelled frames, to check it and train a guard.")
    ] = None,
    feature_layer: Annotated[
        str | None,
        Option(help="A layer, or an ONNX tensor. By default, what feeds its last layer."),
    ] = None,
    symbol_samples: SymbolSamples = None,
    guard_steps: Annotated[
        int | None, Option(min=0, help="By default as many as train takes. 0 trains no guard.")
    ] = None,
    seed: opt.Seed = 0,
    store: opt.StoreOption = None,
    as_json: opt.Json = False,
) -> None:
    """Put your own classifier in the store. No code from its file is run."""
    if scale == "auto" and not data:
        raise InvalidInput(
            "give --scale, or labelled frames in --data on which to try each scaling"
        )
    labelled = reading.open(data) if data else None
    load_tensorflow()
    from iqduel_services.models.importers.adoption import Adoption, open_source
    from iqduel_services.models.publishing import check_new_name, publish
    from iqduel_services.training import workflows
    from iqduel_services.training.classifier import with_accuracy
    from iqduel_services.training.diagnosis import Diagnosis
    from iqduel_services.training.sources import with_known_labels

    check_new_name(models := open_store(store), name)
    source = open_source(model_file)
    if labelled and not frame_length and any(None in shape for shape in source.shapes):
        frame_length = labelled.frame_length
    adoption = Adoption(source, split_names(classes), input, frame_length, feature_layer)
    model, frames, warnings = adoption.model("none" if scale == "auto" else scale), None, []
    sample_rate = reading.sample_rate
    if labelled:
        frames = all_frames(labelled, adoption.frame_length)
        diagnosis = Diagnosis(adoption, frames := with_known_labels(frames, model.card))
        if scale == "auto":
            model = adoption.model(diagnosis.best_scale())
        model, sample_rate = with_accuracy(model, frames), frames.sample_rate_hz
        warnings = list(diagnosis.warnings(model.card.scale))
    adoption.check(model, to_iq(frames.samples) if frames else None)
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
        "scale": model.card.scale,
        "accuracy": model.card.accuracy,
    }
    report(facts | {"guard": bool(model.guard_networks)}, as_json, {"warnings": warnings})
