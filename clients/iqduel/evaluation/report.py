"""The HTML report: one file that opens offline."""

import base64
from pathlib import Path
from typing import Any

from iqduel.evaluation.rates import Rate
from iqduel.frames import Array


def percent(rate: Rate) -> str:
    return "n/a" if rate["rate"] is None else f"{rate['rate']:.1%}"


def write_report(
    results: dict[str, Any],
    example: dict[str, Array],
    sample_rate_hz: float | None,
    path: Path,
    figures: Path,
) -> None:
    """Also saves each figure in `figures`, as SVG and PDF."""
    import jinja2  # These two would slow the start of every command.
    import matplotlib

    from iqduel.evaluation.figures import STYLE, draw_all

    figures.mkdir(exist_ok=True)
    images = {}
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        for name, figure in draw_all(results, example, sample_rate_hz):
            figure.savefig(figures / f"{name}.pdf", metadata={"CreationDate": None})
            figure.savefig(svg := figures / f"{name}.svg", metadata={"Date": None})
            images[name] = (
                f"data:image/svg+xml;base64,{base64.b64encode(svg.read_bytes()).decode()}"
            )
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("iqduel.evaluation", "."), autoescape=True
    )
    templates.filters["percent"] = percent
    page = templates.get_template("report.html").render(results, images=images)
    path.write_text(page, encoding="utf-8")
