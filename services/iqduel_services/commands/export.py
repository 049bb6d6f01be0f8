"""`iqduel export`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from iqduel.cli import options as opt
from iqduel.cli.printing import report
from iqduel.errors import InvalidInput
from iqduel.files.atomic import check_free, staged
from iqduel_services.commands import load_tensorflow, open_store
from iqduel_services.commands.options import NameOrVersion


def export(
    model: NameOrVersion,
    output: Annotated[Path, Option("--output", "-o", help="A .keras file.")],
    overwrite: opt.Overwrite = False,
    store: opt.StoreOption = None,
    as_json: opt.Json = False,
) -> None:
    """Write a classifier as a Keras network that loads without iqduel, and gives logits."""
    if output.suffix != ".keras":
        raise InvalidInput(f"the output needs a name that ends in .keras; got {output.name}")
    check_free([output], overwrite=overwrite)
    load_tensorflow()
    from iqduel_services.models.plain_keras import plain_keras
    from iqduel_services.models.programs.program import holds_program
    from iqduel_services.training.workflows import Revision

    stored = Revision(open_store(store), model)
    if holds_program(stored.model.classifier):
        raise InvalidInput(
            f"{stored.base} did not come from Keras 3, so it has no .keras form; "
            f"{stored.base.folder} is a SavedModel of it that loads without iqduel"
        )
    network = plain_keras(stored.model)
    with staged([output], overwrite=overwrite) as (path,):
        network.save(path)
    facts = {"model": stored.base.name, "version": stored.base.number, "output": str(output)}
    shape, classes = list(network.input.shape[1:]), list(stored.model.card.classes)
    report(facts | {"input_shape": shape, "classes": classes}, as_json)
