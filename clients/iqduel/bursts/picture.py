"""A recording's spectrogram with its bursts labelled."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from iqduel.bursts.find import BINS, spectrogram
from iqduel.bursts.judge import Burst
from iqduel.files.recording import Recording

_COLUMNS = 1200
_MAX_COLUMN_SAMPLES = 1 << 16
_MAX_CAPTIONS = 12


def draw_bursts(recording: Recording, bursts: Sequence[Burst], path: Path) -> None:
    count, rate = recording.sample_count, recording.sample_rate_hz
    starts = np.linspace(0, max(count - BINS, 0), _COLUMNS).astype(int)
    width = np.clip(count // _COLUMNS, BINS, _MAX_COLUMN_SAMPLES)
    with recording.open() as file:
        pieces = (recording.layout.read(file, start, min(width, count - start)) for start in starts)
        power = [spectrogram(np.pad(p, (0, max(BINS - len(p), 0)))).mean(axis=0) for p in pieces]
    level = 10 * np.log10(np.transpose(power) / BINS + 1e-30)

    x, y = (1 / rate, rate / 1e3) if rate else (1, 1)
    figure = Figure(figsize=(11, 5), layout="constrained")
    axes = figure.add_subplot()
    image = axes.imshow(
        level, aspect="auto", origin="lower", extent=(0, count * x, -y / 2, y / 2), cmap="cividis",
        vmin=max(np.quantile(level, 0.1), level.max() - 80),
    )  # fmt: skip
    figure.colorbar(image, label="Power in a bin (dBFS)")
    axes.set_xlabel("Time (s)" if rate else "Sample")
    axes.set_ylabel("Offset (kHz)" if rate else "Offset (cycles a sample)")
    for index, burst in enumerate(bursts):
        box = burst.tuner.box
        size = burst.sample_count * x, (box.high - box.low) * y
        axes.add_patch(
            Rectangle((box.start * x, box.low * y), *size, fill=False, edgecolor="white")
        )
        if index % (len(bursts) // _MAX_CAPTIONS + 1) == 0:
            caption = f"{burst.label}\n{burst.verdict}".strip()
            axes.text(
                box.start * x,
                min(box.high, 0.4) * y,
                caption,
                size=8,
                va="bottom",
                parse_math=False,
                bbox={"facecolor": "white", "linewidth": 0, "pad": 1.5},
            )
    figure.savefig(path, dpi=130)
