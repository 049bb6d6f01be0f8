"""A recording's spectrogram with its bursts labelled."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from iqduel.bursts.judge import Burst
from iqduel.files.recording import Recording
from iqduel.frames import Array

_BINS, _COLUMNS = 256, 1200
_MAX_COLUMN_SAMPLES = 1 << 16
_MAX_CAPTIONS = 20
_COLOURS = {"restored": "#ff7043", "rejected": "#ff7043"}


def draw_bursts(recording: Recording, bursts: Sequence[Burst], path: Path) -> None:
    count, rate = recording.sample_count, recording.sample_rate_hz
    starts = np.linspace(0, max(count - _BINS, 0), _COLUMNS).astype(int)
    width = np.clip(count // _COLUMNS, _BINS, _MAX_COLUMN_SAMPLES)
    with recording.open() as file:
        pieces = (recording.layout.read(file, start, min(width, count - start)) for start in starts)
        level = 10 * np.log10(np.transpose(list(map(_spectrum, pieces))) + 1e-30)

    x, y = (1 / rate, rate / 1e3) if rate else (1, 1)
    figure = Figure(figsize=(11, 5), layout="constrained")
    axes = figure.add_subplot()
    image = axes.imshow(
        level, aspect="auto", origin="lower", extent=(0, count * x, -y / 2, y / 2), cmap="cividis",
        vmin=max(np.quantile(level, 0.5), level.max() - 80),
    )  # fmt: skip
    figure.colorbar(image, label="Power in a bin (dBFS)")
    axes.set_xlabel("Time (s)" if rate else "Sample")
    axes.set_ylabel("Offset (kHz)" if rate else "Offset (cycles a sample)")
    for index, burst in enumerate(bursts):
        height, colour = max(burst.estimate.bandwidth, 0.015), _COLOURS.get(burst.verdict, "white")
        left, low = burst.sample_start * x, burst.estimate.offset - height / 2
        size = burst.sample_count * x, height * y
        axes.add_patch(Rectangle((left, low * y), *size, fill=False, edgecolor=colour))
        if index % (len(bursts) // _MAX_CAPTIONS + 1) == 0:
            caption = f"{burst.label} {'' if burst.verdict == 'clean' else burst.verdict}".strip()
            axes.text(
                left,
                min(low + height + 0.01, 0.45) * y,
                caption,
                size=9,
                va="bottom",
                parse_math=False,
                bbox={"facecolor": colour, "linewidth": 0, "pad": 1.5},
            )
    figure.savefig(path, dpi=130)


def _spectrum(samples: Array) -> Array:
    """The mean power in each bin, from the lowest frequency up."""
    taper = np.hanning(_BINS)
    windows = sliding_window_view(np.pad(samples, (0, max(_BINS - len(samples), 0))), _BINS)
    power = np.abs(fft.fft(windows[:: _BINS // 2] * taper)) ** 2
    return fft.fftshift(power.mean(axis=0)) / (taper @ taper) / _BINS
