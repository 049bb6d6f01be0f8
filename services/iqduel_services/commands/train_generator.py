"""`iqduel train-generator`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from iqduel.cli import options as opt
from iqduel.cli.options import Reading, expanded, numbers
from iqduel.cli.printing import note, progress_bars, report
from iqduel.cli.summaries import hiding_facts
from iqduel.files.reading import leading_samples
from iqduel.link.cost import DEFAULT_MAX_LINK_LOSS_DB
from iqduel.link.listener import SNR_DB, Heard
from iqduel_services.commands import load_tensorflow, open_store

_MAX_SAMPLES = 1 << 23
_HEARD_WELL = 0.9


@expanded
def train_generator(
    name: Annotated[str, Argument(help="The generator's name in the store.")],
    data: Annotated[
        Path, Option(help="Your clean, continuous waveform. Its last fifth is held out.")
    ],
    model: Annotated[
        list[str], Option("--model", "-m", help="A listener to mislead. Repeat it for several.")
    ],
    label: Annotated[str, Option(help="The listeners' class for your waveform.")],
    reading: Reading,
    max_link_loss_db: Annotated[
        float, Option(help="The most extra power that your own link may need.")
    ] = DEFAULT_MAX_LINK_LOSS_DB,
    symbol_rate: Annotated[
        float | None, Option(min=0, help="Symbols a second. For PSK and QAM it is measured.")
    ] = None,
    hops_hz: Annotated[
        str | None, Option(help="The frequencies of a hop mixer that follows: A,B,C.")
    ] = None,
    dwell_samples: Annotated[int | None, Option(min=1, help="How long it stays on each.")] = None,
    listener_snr_db: Annotated[float, Option(min=-10, max=60, help="The likeliest.")] = SNR_DB,
    max_carrier_offset_hz: Annotated[
        float | None,
        Option(
            min=0, help="The listener's. By default 0.75% of its sample rate, or 2.5% with hops."
        ),
    ] = None,
    steps: Annotated[int | None, Option(min=1, help="Of training; 2,500 by default.")] = None,
    seed: opt.Seed = 0,
    store: opt.StoreOption = None,
    as_json: opt.Json = False,
) -> None:
    """Train a generator that hides your waveform in one pass. The same command resumes."""
    source = reading.open(data)
    samples = leading_samples(source, _MAX_SAMPLES)
    load_tensorflow()
    from iqduel_services.training import workflows
    from iqduel_services.training.hiding import Transmitter

    transmitter = Transmitter(
        label,
        source.sample_rate_hz,
        symbol_rate,
        tuple(numbers(hops_hz, "--hops-hz")) if hops_hz else (),
        dwell_samples,
        max_link_loss_db,
        listener_snr_db,
        max_carrier_offset_hz,
        steps or Transmitter.steps,
        seed,
    )
    with progress_bars() as progress:
        version, card = workflows.train_generator(
            open_store(store),
            name,
            transmitter,
            samples,
            model,
            progress,
            f"trained on {data.name}",
        )
    clean, setting = card.settings[0], card.setting()
    if clean.named_frames < _HEARD_WELL:
        note(
            f"the listeners name only {clean.named_frames:.0%} of the clean frames {card.label}, "
            "so misleading them proves little; check the rates, and any --hops-hz"
        )
    facts = {
        "generator": name,
        "version": version.number,
        "symbol_samples": card.waveform.symbol_samples,
        "roll_off": card.waveform.roll_off,
        "link_loss_db": round(setting.link_loss_db, 2),
        "link_loss_estimated_share": None if card.waveform.modulation else 1.0,
        "clean_frames_named_rate": clean.named_frames,
    }
    report(facts | hiding_facts(Heard(*setting[2:])), as_json)
