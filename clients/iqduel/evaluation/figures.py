"""The report's figures. Colours are Okabe and Ito's, and markers repeat what they say."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from iqduel.evaluation.examples import Examples
from iqduel.evaluation.signal_figures import constellations_and_spectra, stages_figure
from iqduel.frames import Array

Results = dict[str, Any]
STYLE = {"text.parse_math": False, "svg.hashsalt": "iqduel", "pdf.fonttype": 42, "font.size": 10.5}
_COLOURS = ("#666666", "#E69F00", "#56B4E9", "#009E73", "#0072B2", "#D55E00", "#CC79A7", "#000000")
_MARKERS = "xos^DvP*"


def draw_all(results: Results, examples: Examples) -> Iterator[tuple[str, Figure]]:
    section = results["breaking"]
    if section["bare"]["median"] is not None:
        yield "breaking-by-class", _medians(section["by_class"], "class", "")
        if any(each["median"] is not None for each in section["by_snr"]):
            yield "breaking-by-snr", _medians(section["by_snr"], "snr_db", "SNR (dB)")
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
    yield "constellations", constellations_and_spectra(examples)
    yield "example", stages_figure(examples.stages, examples.card.sample_rate_hz)


def every_budget(compared: Sequence[Results]) -> Figure:
    """A guard's curve is for frames that were right at first, so it is scaled to start alike."""
    figure, axes = _axes("The attacker's budget, PSR (dB)", "Not yet wrong (%)")
    figure.set_size_inches(6.4, 4)
    for index, results in enumerate(compared):
        colour, section = _COLOURS[(4, 5, 3, 6, 1, 2, 7, 0)[index]], results["breaking"]
        budgets, rate, low, high = _columns(section["curve"], "psr_db", "rate", "low", "high")
        title = results["model"]["title"][:24]
        axes.plot(
            budgets,
            100 * rate,
            color=colour,
            marker=_MARKERS[index - 7],
            markevery=5,
            ms=4,
            label=title,
        )
        axes.fill_between(budgets, 100 * low, 100 * high, color=colour, alpha=0.15, linewidth=0)
        if section.get("guarded", {}).get("frames"):
            (held,) = _columns(section["guarded_curve"], "rate")
            axes.plot(
                budgets,
                100 * section["right"]["rate"] * held,
                "--",
                color=colour,
                label=f"{title}, guarded",
            )
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def _columns(points: list[Any], *keys: str) -> Array:
    return np.array([[point[key] for point in points] for key in keys], float)


def _medians(entries: list[Any], key: str, label: str) -> Figure:
    figure, axes = _axes(label, "Breaking PSR (dB)")
    entries = [each for each in entries if each["median"] is not None]
    median, low, high = _columns(entries, "median", "low", "high")
    places = np.arange(len(entries)) if key == "class" else _columns(entries, key)[0]
    axes.plot(places, median, "o" if key == "class" else "o-", color=_COLOURS[4])
    axes.vlines(places, low, high, color=_COLOURS[4], alpha=0.6)
    axes.set_ylim(min([*low, -30]) - 2, 1)
    if key == "class":
        axes.set_xticks(places, [x[key][:14] for x in entries], rotation=90 * (len(entries) > 5))
    return figure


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
