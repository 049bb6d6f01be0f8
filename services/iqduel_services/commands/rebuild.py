"""What `make models` runs."""

import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from iqduel.cli.printing import note, progress_bars
from iqduel.signals.simulate import TRAINING_SEED
from iqduel_services.commands import load_tensorflow
from iqduel_services.models.version import BUNDLED, GENERATORS

BUILD = Path("build/models")


def rebuild(
    names: Annotated[list[str] | None, typer.Argument(help="By default, all of them.")] = None,
    share: Annotated[float, typer.Option(min=0.001, max=1, help="Of the training steps.")] = 1,
) -> None:
    """Retrain the bundled models. A shortened run leaves the package's own weights alone."""
    load_tensorflow()
    from iqduel_services.models.folder import save_model
    from iqduel_services.training.bundled import (
        GENERATOR_RECIPES,
        RECIPES,
        rebuilt_generator,
        rebuilt_model,
    )
    from iqduel_services.training.fit import Run

    known = (*RECIPES, *GENERATOR_RECIPES)
    if unknown := set(names or ()) - set(known):
        raise typer.BadParameter(f"unknown model {min(unknown)!r}; choose from {', '.join(known)}")
    checkpoints = BUILD / f"checkpoints-{share:g}"
    models = BUNDLED if share == 1 else BUILD / f"share-{share:g}"
    with progress_bars() as progress:
        for name in names or known:
            run = Run(TRAINING_SEED, checkpoints / name, progress)
            save: Callable[[Path], None]
            if name in RECIPES:
                folder, save = models / name, partial(save_model, rebuilt_model(run, name, share))
            else:
                folder = models / GENERATORS / name
                save = rebuilt_generator(run, name, share, models).save
            shutil.rmtree(folder, ignore_errors=True)
            save(folder)
            note(f"wrote {folder}")
    note(f"delete {checkpoints} before the next run, or it will reuse these weights")


if __name__ == "__main__":
    typer.run(rebuild)
