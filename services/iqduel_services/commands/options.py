"""Arguments that several of these commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Name = Annotated[str, Argument(help="The model's name in the store.")]
NameOrVersion = Annotated[str, Argument(help="A model in the store: NAME, or NAME@VERSION.")]
TrainingData = Annotated[
    Path, Option(help="Labelled frames. 15% of each class and SNR is held out.")
]
SymbolSamples = Annotated[
    float | None,
    Option(
        min=2,
        max=64,
        help="Samples a symbol in the training frames, so bursts can be resampled to it.",
    ),
]
