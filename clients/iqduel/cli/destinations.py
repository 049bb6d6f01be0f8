"""The files that `classify`, `perturb` and `screen` can write."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from iqduel.cli.options import Overwrite
from iqduel.errors import InvalidInput
from iqduel.files.atomic import check_free, staged
from iqduel.files.data_set import DataSet
from iqduel.files.findings import Row, write_csv
from iqduel.files.outputs import output_for
from iqduel.files.recording import Recording
from iqduel.files.sigmf_files import WRITTEN_SUFFIXES
from iqduel.files.writing import files_of


def check_outputs(
    source: Recording | DataSet,
    samples: Sequence[Path | None],
    others: Sequence[Path | None],
    overwrite: bool,
) -> None:
    """Before any work is done."""
    paths = [path for path in others if path]
    for path in filter(None, samples):
        paths += files_of(path, source)
    if len({path.resolve() for path in paths}) < len(paths):
        raise InvalidInput("two outputs have the same name")
    check_free(paths, overwrite=overwrite, inputs=source.paths)


@dataclass(frozen=True)
class Destinations:
    csv: Annotated[Path | None, Option(help="Write a row for each frame or burst.")] = None
    annotations: Annotated[
        Path | None, Option(help="Write a SigMF copy of the input, annotated.")
    ] = None
    picture: Annotated[
        Path | None, Option(help="Write a spectrogram of the bursts: .png, .svg or .pdf.")
    ] = None
    overwrite: Overwrite = False

    def check(self, source: Recording | DataSet, output: Path | None, *, bursts: bool) -> None:
        if self.annotations and self.annotations.suffix not in WRITTEN_SUFFIXES:
            raise InvalidInput("--annotations takes a name that ends in .sigmf-meta or .sigmf")
        if self.picture and not (
            bursts and self.picture.suffix.lower() in (".png", ".svg", ".pdf")
        ):
            raise InvalidInput("--picture draws the bursts of a recording, as .png, .svg or .pdf")
        check_outputs(source, [output, self.annotations], [self.csv, self.picture], self.overwrite)

    def write(
        self,
        source: Recording | DataSet,
        headings: Iterable[str],
        rows: Iterable[Row],
        annotations: Iterable[Row],
        draw: Callable[[Path], None] | None = None,
    ) -> None:
        if self.csv:
            with staged([self.csv], overwrite=self.overwrite) as (path,):
                write_csv(path, headings, rows)
        if self.annotations:
            with output_for(source, self.annotations, overwrite=self.overwrite) as output:
                output.annotate(annotations)
        if self.picture and draw:
            with staged([self.picture], overwrite=self.overwrite) as (path,):
                draw(path)
