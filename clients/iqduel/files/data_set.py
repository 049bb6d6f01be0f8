"""Separate frames, with their labels and SNRs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from iqduel.errors import InvalidInput
from iqduel.files.frame_axes import FrameArray
from iqduel.files.recording import Described
from iqduel.frames import Array, Frames


@dataclass(frozen=True)
class DataSet(Described):
    """Only the frames that are asked for are read, if the file is mapped or is HDF5."""

    paths: tuple[Path, ...]
    stored: FrameArray
    rows: range | Array
    """Which stored frames are selected, rising."""
    labels: Array | None
    snr_db: Array | None
    sample_rate_hz: float | None
    allows_silence: bool = False
    """Frames of zeros are meant, as `screen` writes for those it rejects, and are no fault."""
    is_settled: bool = True
    """If not, only their length can tell whether the frames are its rows or its columns."""

    @property
    def path(self) -> Path:
        return self.paths[0]

    @property
    def frame_length(self) -> int:
        return self.fitted(None).stored.frame_length

    def fitted(self, frame_length: int | None) -> "DataSet":
        """With frames of that length, if it is given."""
        stored = self.stored
        if frame_length == len(stored) and not self.is_settled:
            snr_db = None if self.snr_db is None else np.resize(self.snr_db, stored.frame_length)
            return replace(
                self,
                stored=stored.turned(),
                rows=range(stored.frame_length),
                snr_db=snr_db,
                is_settled=True,
            )
        if frame_length not in (None, stored.frame_length):
            raise InvalidInput(
                f"the frames of {self.path} have {stored.frame_length} samples, "
                f"and {frame_length} are needed"
            )
        if frame_length is None and not self.is_settled:
            raise InvalidInput(
                f"{self.path} holds a matrix of {len(stored)} by {stored.frame_length}, so its "
                "frames may be its rows or its columns; say which with --frames-in"
            )
        return replace(self, is_settled=True)

    def frame_count(self, frame_length: int | None = None) -> int:
        return len(self.fitted(frame_length).rows)

    def blocks(self, frame_length: int | None, frames_at_once: int) -> Iterator[tuple[int, Frames]]:
        """Runs of selected frames, each with its first sample's position if all were joined."""
        own = self.fitted(frame_length)
        for first in range(0, len(own.rows), frames_at_once):
            chosen = own.rows[first : first + frames_at_once]
            rows = np.arange(chosen.start, chosen.stop) if isinstance(chosen, range) else chosen
            runs = np.split(rows, np.flatnonzero(np.diff(rows) != 1) + 1)
            try:
                parts = [own.stored.rows(run[0], run[-1] + 1) for run in runs]
            except OSError as error:
                raise InvalidInput(f"{self.path} is damaged: {error}") from None
            samples = np.concatenate(parts) if parts[1:] else parts[0]
            labels, snr_db = (None if c is None else c[rows] for c in (own.labels, own.snr_db))
            yield first * samples.shape[1], Frames(samples, labels, snr_db, self.sample_rate_hz)

    def select(
        self, classes: Sequence[str] | None, snr_db: tuple[float, float] | None
    ) -> "DataSet":
        keep = np.ones(len(self.fitted(None).stored), bool)
        if classes:
            if self.labels is None:
                raise InvalidInput(f"{self.path} has no labels to select by")
            present = np.unique(self.labels).tolist()
            wanted = {name.casefold() for name in classes}
            if absent := wanted - {name.casefold() for name in present}:
                raise InvalidInput(
                    f"{self.path} has no class {min(absent)!r}; it has {', '.join(present)}"
                )
            keep &= np.isin(self.labels, [name for name in present if name.casefold() in wanted])
        if snr_db:
            if self.snr_db is None:
                raise InvalidInput(f"{self.path} has no SNRs to select by")
            keep &= (self.snr_db >= snr_db[0]) & (self.snr_db <= snr_db[1])
        if not keep.any():
            raise InvalidInput(f"no frame of {self.path} matches the selection")
        return replace(self, rows=np.flatnonzero(keep))
