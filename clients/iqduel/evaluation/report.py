"""The HTML report: one file that opens offline."""

import base64
import json
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from iqduel.evaluation.examples import Examples
from iqduel.evaluation.findings import decibels, findings, next_steps, verdicts
from iqduel.evaluation.rates import Rate
from iqduel.evaluation.result import Evaluation
from iqduel.files.atomic import check_free, staged

PAGE, NUMBERS = "report.html", "results.json"
_OVERVIEW = "accuracy-by-budget"
_FIGURES = (
    "breaking-by-class", "breaking-by-snr", "accuracy-by-psr", "accuracy-by-snr", "confusion-clean",
    "confusion-attacked", "over-the-air", "roc", "constellations", "example",
)  # fmt: skip


def percent(rate: Rate) -> str:
    return "n/a" if rate["rate"] is None else f"{rate['rate']:.1%}"


def check_report_free(folder: Path, models: int = 1, *, overwrite: bool) -> None:
    """Raises unless a report may be written in `folder`."""
    figures = [
        _files(folder, index, name) for index in range(models) for name in (_OVERVIEW, *_FIGURES)
    ]
    paths = (folder / PAGE, folder / NUMBERS, *chain(*figures))
    check_free([path for path in paths if path.exists()], overwrite=overwrite)


def write_report(
    results: dict[str, Any], examples: Sequence[Examples], folder: Path, *, overwrite: bool
) -> None:
    """Writes the page, the numbers, and each figure as SVG and PDF. Each model has its examples."""
    import jinja2  # These two would slow the start of every command.
    import matplotlib

    from iqduel.evaluation.figures import STYLE, draw_all, every_budget

    def saved(figure: Any, index: int, name: str) -> str:
        with staged(_files(folder, index, name), overwrite=overwrite) as (svg, pdf):
            figure.savefig(pdf, metadata={"CreationDate": None}, dpi=150)
            figure.savefig(svg, metadata={"Date": None}, dpi=150)
            return f"data:image/svg+xml;base64,{base64.b64encode(svg.read_bytes()).decode()}"

    compared = [results, *results.get("others", ())]
    check_report_free(folder, len(compared), overwrite=overwrite)
    (folder / "figures").mkdir(parents=True, exist_ok=True)
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        overview = saved(every_budget(compared), 0, _OVERVIEW)
        images = [
            {name: saved(figure, index, name) for name, figure in draw_all(*own)}
            for index, own in enumerate(zip(compared, examples, strict=True))
        ]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("iqduel.evaluation", "."), autoescape=True
    )
    templates.filters |= {"percent": percent, "decibels": decibels}
    parts = [
        templates.get_template("model.html").render(each, images=own)
        for each, own in zip(compared, images, strict=True)
    ]
    text = templates.get_template("report.html").render(
        compared=compared,
        ranking=[each.results for each in Evaluation.of(results).ranking],
        parts=parts,
        overview=overview,
        verdicts=list(verdicts(results.get("differences", []))),
        findings=findings,
        next_steps=next_steps,
    )
    with staged([folder / PAGE, folder / NUMBERS], overwrite=overwrite) as (page, numbers):
        page.write_text(text, encoding="utf-8")
        numbers.write_text(json.dumps(results, indent=1, allow_nan=False) + "\n", encoding="utf-8")


def _files(folder: Path, index: int, name: str) -> list[Path]:
    """The figures of the second model on end in -2, -3 and so on."""
    stem = f"{name}-{index + 1}" if index else name
    return [folder / "figures" / f"{stem}{suffix}" for suffix in (".svg", ".pdf")]
