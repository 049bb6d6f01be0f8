"""The report's figures. Colours are Okabe and Ito's, and markers repeat what they say."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from iqduel.frames import Array, rms

Results = dict[str, Any]
STYLE = {"text.parse_math": False, "svg.hashsalt": "iqduel", "pdf.fonttype": 42, "font.size": 10.5}
_COLOURS = ("#666666", "#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00", "#CC79A7", "#000000")
_MARKERS = "xos^DvP*"


def draw_all(
    results: Results, example: dict[str, Array], sample_rate_hz: float | None
) -> Iterator[tuple[str, Figure]]:
    attacks, classes = results["digital"]["attacks"], results["model"]["classes"]
    yield (
        "accuracy-by-psr",
        _curves({name: a["by_psr"] for name, a in attacks.items()}, "psr_db", "Budget, PSR (dB)"),
    )
    if results["clean"]["by_snr"]:
        curves = {name: attack["by_snr"] for name, attack in attacks.items()}
        yield "accuracy-by-snr", _curves(curves, "snr_db", "SNR (dB)", results["clean"]["by_snr"])
    yield "confusion-clean", _confusion(results["clean"]["confusion"], classes, "Clean")
    yield "confusion-attacked", _confusion(attacks["pgd"]["confusion"], classes, "Under PGD")
    if "over_the_air" in results:
        yield "over-the-air", _air(results["over_the_air"]["entries"])
    if results.get("guard", {}).get("roc"):
        yield "roc", _roc(results["guard"]["roc"])
    yield "example", _example(example, sample_rate_hz)


def _axes(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(5.6, 4.4), layout="constrained")
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label, ylim=(-3, 103))
    axes.grid(color="#e4e4e4")
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _plot(axes: Axes, index: int, name: str, x: list[float], points: list[Any]) -> None:
    colour = _COLOURS[index % len(_COLOURS)]
    rate, low, high = (
        100 * np.array([point[key] for point in points]) for key in ("rate", "low", "high")
    )
    line = "--" if name == "noise" else "-"
    axes.plot(x, rate, line, color=colour, marker=_MARKERS[index % len(_MARKERS)], ms=5, label=name)
    axes.vlines(x, low, high, color=colour, alpha=0.45, linewidth=1)


def _curves(
    curves: dict[str, list[Any]], key: str, label: str, clean: list[Any] | None = None
) -> Figure:
    figure, axes = _axes(label, "Accuracy (%)")
    if clean:
        axes.plot(
            [p[key] for p in clean],
            [100 * p["rate"] for p in clean],
            color="#bbbbbb",
            linewidth=4,
            label="no attack",
        )
    for index, (name, points) in enumerate(curves.items()):
        _plot(axes, index, name, [point[key] for point in points], points)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def _air(entries: list[Any]) -> Figure:
    key = "link_loss_db" if "link_loss_db" in entries[0] else "psr_db"
    label = (
        "Extra power that the link needs for BER 0.001 (dB)"
        if key != "psr_db"
        else "Budget, PSR (dB)"
    )
    figure, axes = _axes(label, "The listener's accuracy (%)")
    for index, name in enumerate(dict.fromkeys(entry["attack"] for entry in entries)):
        own = [entry for entry in entries if entry["attack"] == name and entry[key] < 99]
        _plot(
            axes,
            (0, 4, 5)[index],
            name,
            [entry[key] for entry in own],
            [entry["accuracy"] for entry in own],
        )
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def _roc(curves: dict[str, Any]) -> Figure:
    figure, axes = _axes("Clean frames flagged (%)", "Successful attacks flagged (%)")
    for index, (name, curve) in enumerate(curves.items(), 1):
        x, y = (100 * np.array(curve[key]) for key in ("false_alarm", "detection"))
        axes.semilogx(
            x, y, color=_COLOURS[index], marker=_MARKERS[index], markevery=5, ms=5, label=name
        )
    axes.semilogx(x, x, ":", color=_COLOURS[0], label="chance")
    axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def _confusion(counts: list[list[int]], classes: list[str], title: str) -> Figure:
    figure = Figure(figsize=(5.6, 4.8), layout="constrained")
    axes = figure.add_subplot(xlabel="Predicted class", ylabel="True class", title=title)
    table = np.array(counts)
    share = 100 * table / np.maximum(table.sum(axis=1, keepdims=True), 1)
    figure.colorbar(
        axes.imshow(share, cmap="Blues", vmin=0, vmax=100),
        label="Share of the true class (%)",
        shrink=0.8,
    )
    names = [name[:14] for name in classes]
    axes.set_xticks(range(len(names)), names, rotation=90 if len(names) > 5 else 0)
    axes.set_yticks(range(len(names)), names)
    for row, column in np.argwhere(share >= 0.5) if len(names) <= 12 else ():
        colour = "white" if share[row, column] > 55 else "black"
        axes.text(
            column, row, f"{share[row, column]:.0f}", ha="center", va="center", color=colour, size=8
        )
    return figure


def _example(stages: dict[str, Array], sample_rate_hz: float | None) -> Figure:
    figure = Figure(figsize=(7, 1.9 * len(stages) + 0.4), layout="constrained")
    grid = figure.subplots(len(stages), 2, sharex="col", sharey="col", squeeze=False)
    clean = next(iter(stages.values()))
    window = max(8, 2 * round(len(clean) ** 0.5))
    time, frequency = (1000 / sample_rate_hz, sample_rate_hz / 1000) if sample_rate_hz else (1, 1)
    for (wave, picture), (caption, samples) in zip(grid, stages.items(), strict=True):
        scaled = samples / rms(clean)
        shown = scaled[:128]
        wave.plot(
            time * np.arange(len(shown)), shown.real, color=_COLOURS[4], linewidth=0.9, label="I"
        )
        wave.plot(
            time * np.arange(len(shown)), shown.imag, color=_COLOURS[1], linewidth=0.9, label="Q"
        )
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
