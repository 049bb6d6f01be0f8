"""The files that a pipeline can write."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from iqduel.errors import InvalidInput
from iqduel.files.atomic import check_free, staged
from iqduel.files.findings import Row, write_csv
from iqduel.files.format import Source
from iqduel.files.frame_sink import sink_for
from iqduel.files.sigmf_writing import WRITTEN_SUFFIXES
from iqduel.files.writing import files_of, holds_whole_frames


@dataclass(frozen=True)
class Outputs:
    """Each is a path, or None.

    Attributes:
        samples: the input, with what was flagged restored or taken out.
        csv: a row for each frame or burst.
        annotations: a SigMF copy of the input, annotated with the findings.
        picture: a spectrogram of the bursts, as .png, .svg or .pdf.
        overwrite: whether files that exist may be replaced. The input never is.
    """

    samples: str | Path | None = None
    csv: str | Path | None = None
    annotations: str | Path | None = None
    picture: str | Path | None = None
    overwrite: bool = False

    def check(self, source: Source, *, bursts: bool) -> None:
        """Raises `InvalidInput` unless all of them can be written."""
        samples, csv, annotations, picture = (
            Path(name) if name else None
            for name in (self.samples, self.csv, self.annotations, self.picture)
        )
        if annotations and annotations.suffix not in WRITTEN_SUFFIXES:
            raise InvalidInput("the annotations need a name that ends in .sigmf-meta or .sigmf")
        if picture and not (bursts and picture.suffix.lower() in (".png", ".svg", ".pdf")):
            raise InvalidInput("the picture is of the bursts of a recording, as .png, .svg or .pdf")
        if samples and bursts and holds_whole_frames(samples):
            raise InvalidInput(
                f"{samples.suffix} holds separate frames: give --frames, or write a recording"
            )
        paths = [path for path in (csv, picture) if path]
        paths += [
            file for path in (samples, annotations) if path for file in files_of(path, source)
        ]
        if len({path.resolve() for path in paths}) < len(paths):
            raise InvalidInput("two outputs have the same name")
        check_free(paths, overwrite=self.overwrite, inputs=source.paths)

    def write_findings(
        self, source: Source, headings: Iterable[str], rows: Iterable[Row], notes: Iterable[Row]
    ) -> None:
        if self.csv:
            with staged([Path(self.csv)], overwrite=self.overwrite) as (path,):
                write_csv(path, headings, rows)
        if self.annotations:
            with sink_for(source, Path(self.annotations), overwrite=self.overwrite) as sink:
                sink.annotate(notes)
