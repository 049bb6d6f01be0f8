"""Arguments that several of these commands share."""

from typing import Annotated

from typer import Argument, Option

Name = Annotated[str, Argument(help="The model's name in the store.")]
NameOrVersion = Annotated[str, Argument(help="A model in the store: NAME, or NAME@VERSION.")]
SymbolSamples = Annotated[
    float | None,
    Option(
        min=2,
        max=64,
        help="Samples a symbol in the training frames, so bursts can be resampled to it.",
    ),
]
