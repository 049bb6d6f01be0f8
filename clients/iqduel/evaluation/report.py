"""The HTML report: one file that opens offline."""

import base64
import json
from pathlib import Path
from typing import Any

from iqduel.evaluation.rates import Rate
from iqduel.files.atomic import check_free, staged
from iqduel.frames import Array

PAGE, NUMBERS = "report.html", "results.json"
_FIGURES = (
    "accuracy-by-psr", "accuracy-by-snr", "confusion-clean", "confusion-attacked",
    "over-the-air", "roc", "example",
)  # fmt: skip


def percent(rate: Rate) -> str:
    return "n/a" if rate["rate"] is None else f"{rate['rate']:.1%}"


def check_report_free(folder: Path, *, overwrite: bool) -> None:
    """Raises unless a report may be written in `folder`."""
    figures = (f"figures/{name}{suffix}" for name in _FIGURES for suffix in (".svg", ".pdf"))
    paths = (folder / name for name in (PAGE, NUMBERS, *figures))
    check_free([path for path in paths if path.exists()], overwrite=overwrite)


def write_report(
    results: dict[str, Any],
    example: dict[str, Array],
    sample_rate_hz: float | None,
    folder: Path,
    *,
    overwrite: bool,
) -> None:
    """Writes the page, the numbers, and each figure as SVG and PDF."""
    import jinja2  # These two would slow the start of every command.
    import matplotlib

    from iqduel.evaluation.figures import STYLE, draw_all

    check_report_free(folder, overwrite=overwrite)
    (folder / "figures").mkdir(exist_ok=True)
    images = {}
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        for name, figure in draw_all(results, example, sample_rate_hz):
            files = [folder / "figures" / f"{name}{suffix}" for suffix in (".svg", ".pdf")]
            with staged(files, overwrite=overwrite) as (svg, pdf):
                figure.savefig(pdf, metadata={"CreationDate": None})
                figure.savefig(svg, metadata={"Date": None})
                encoded = base64.b64encode(svg.read_bytes()).decode()
            images[name] = f"data:image/svg+xml;base64,{encoded}"
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("iqduel.evaluation", "."), autoescape=True
    )
    templates.filters["percent"] = percent
    with staged([folder / PAGE, folder / NUMBERS], overwrite=overwrite) as (page, numbers):
        text = templates.get_template("report.html").render(results, images=images)
        page.write_text(text, encoding="utf-8")
        numbers.write_text(json.dumps(results, indent=1, allow_nan=False) + "\n", encoding="utf-8")
