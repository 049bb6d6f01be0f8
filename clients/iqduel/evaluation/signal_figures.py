"""The report's pictures of frames."""

import numpy as np
import scipy
from matplotlib.figure import Figure

from iqduel.evaluation.examples import Examples
from iqduel.frames import Array, rms
from iqduel.link.pulses import USUAL_ROLL_OFF, at_instants, interpolation, timed

BLUE, ORANGE = "#0072B2", "#E69F00"


def constellations_and_spectra(examples: Examples) -> Figure:
    figure = Figure(figsize=(2.3 * max(len(examples.pairs), 2), 6.6), layout="constrained")
    grid = figure.subplots(3, len(examples.pairs), sharey="row", squeeze=False)
    rate, symbol_samples = examples.card.sample_rate_hz, examples.card.symbol_samples
    for (*planes, spectrum), (caption, pair) in zip(grid.T, examples.pairs.items(), strict=True):
        planes[0].set_title(caption, size=10.5)
        for plane, frame, colour, name in zip(
            planes, pair, (BLUE, ORANGE), ("clean", "attacked"), strict=True
        ):
            samples = (frame / rms(pair[0])).astype(np.complex64)
            plane.plot(
                samples.real, samples.imag, ".", color=colour, ms=2, alpha=0.45, rasterized=True
            )
            if symbol_samples:
                symbols = _symbols(samples, symbol_samples)
                plane.plot(
                    symbols.real, symbols.imag, "o", color=colour, ms=5, mec="black", mew=0.5
                )
            plane.set(xlim=(-2.4, 2.4), ylim=(-2.4, 2.4), xlabel="I", aspect="equal")
            size, unit = min(len(samples) // 2, 256), rate / 1000 if rate else 1
            frequency, density = scipy.signal.welch(
                samples, nperseg=size, detrend=False, return_onesided=False
            )
            order = np.argsort(frequency)
            spectrum.plot(
                unit * frequency[order],
                10 * np.log10(density[order] + 1e-9),
                color=colour,
                lw=1,
                label=name,
            )
        spectrum.set(xlabel="kHz" if rate else "Cycles a sample", ylim=(-32, 22))
    for axes, label in zip(
        grid[:, 0], ("Clean: Q", "Attacked: Q", "Power density (dB)"), strict=True
    ):
        axes.set_ylabel(label)
    figure.legend(
        *grid[2, 0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    return figure


def _symbols(samples: Array, symbol_samples: float) -> Array:
    pulses, length = timed(samples[None], symbol_samples, USUAL_ROLL_OFF)[0], len(samples)
    (mixer, upper, lower, _), instants = pulses.projection(length), pulses.instants(length)
    symbols = at_instants(samples[None], mixer, upper + lower, *interpolation(instants, length))
    return symbols[np.abs(instants - length / 2) < length / 2 - symbol_samples]


def stages_figure(stages: dict[str, Array], sample_rate_hz: float | None) -> Figure:
    figure = Figure(figsize=(7, 1.9 * len(stages) + 0.4), layout="constrained")
    grid = figure.subplots(len(stages), 2, sharex="col", sharey="col", squeeze=False)
    clean = next(iter(stages.values()))
    window = max(8, 2 * round(len(clean) ** 0.5))
    time, frequency = (1000 / sample_rate_hz, sample_rate_hz / 1000) if sample_rate_hz else (1, 1)
    for (wave, picture), (caption, samples) in zip(grid, stages.items(), strict=True):
        scaled = samples / rms(clean)
        shown = scaled[:128]
        wave.plot(time * np.arange(len(shown)), shown.real, color=BLUE, linewidth=0.9, label="I")
        wave.plot(time * np.arange(len(shown)), shown.imag, color=ORANGE, linewidth=0.9, label="Q")
        wave.set_title(caption[:40], loc="left", size=10.5)
        wave.set_ylabel("Amplitude (RMS)")
        transform = scipy.signal.ShortTimeFFT.from_window(
            "hann", 1, window, window * 7 // 8, fft_mode="centered", scale_to="psd"
        )
        level = 10 * np.log10(
            transform.spectrogram(scaled, p0=0, p1=len(clean) // transform.hop) + 1e-9
        )
        extent = 0, time * len(clean), -frequency / 2, frequency / 2
        image = picture.imshow(
            level, aspect="auto", origin="lower", extent=extent, cmap="cividis", vmin=-25, vmax=15
        )
        picture.set_ylabel("kHz" if sample_rate_hz else "Cycles a sample")
    for axes in grid[-1]:
        axes.set_xlabel("Time (ms)" if sample_rate_hz else "Sample")
    grid[0, 0].legend(
        loc="lower right",
        bbox_to_anchor=(1, 0.95),
        ncols=2,
        frameon=False,
        handlelength=1,
        columnspacing=0.8,
    )
    figure.colorbar(image, ax=grid[:, 1], label="Power density (dB over the frame's mean)")
    return figure
