"""The report as one HTML page, with no script and nothing to fetch."""

import io
import warnings
from typing import Any

import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

# Labels stay text: the SVG writer escapes them, and a dollar sign starts no formula.
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "natjax",
    "text.parse_math": False,
    "font.family": "sans-serif",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
}
_MARKERS = "osD^vPX*"


def page(report: dict[str, Any], rows: list[list[str]], notes: list[str]) -> str:
    pages = jinja2.Environment(loader=jinja2.PackageLoader(__package__, "."), autoescape=True)
    done = [entry for entry in report["entries"] if entry["status"] == "done"]
    plots = {}
    if done:
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            # The browser draws the text, with its own fonts.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            plots["curves"] = _svg(_curves(done))
            if report["timing"]:
                plots["frontier"] = _svg(_frontier(report, done))
    return pages.get_template("page.html").render(report, rows=rows, notes=notes, **plots)


def _frontier(report: dict[str, Any], done: list[dict[str, Any]]) -> Figure:
    figure = Figure((10, 4.6), layout="constrained")
    axes, names = figure.subplots(), []
    points: list[Any] = []
    for colour, entry in enumerate(done):
        systems = [system for system in report["systems"] if system["entry"] == entry["label"]]
        for number, system in enumerate(systems):
            point = axes.errorbar(
                system["latency_ms"]["median"],
                100 * system["right"] if report["toy"] else system["bleu"],
                None if report["toy"] else system["bleu_95"],
                color=f"C{colour}",
                marker=_MARKERS[number % len(_MARKERS)],
                linestyle="",
                elinewidth=0.6,
            )
            points.append(point)
            names.append(f"{entry['label']}, {system['search']}")
    latency_axis(axes)
    axes.set_ylabel("Right translations, %" if report["toy"] else "BLEU")
    figure.legend(points, names, loc="outside right upper", frameon=False)
    return figure


def latency_axis(axes: Axes) -> None:
    axes.set(xscale="log", xlabel="Median latency at batch 1, ms")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 3, 5)), minor_formatter=NullFormatter())
    axes.xaxis.set_major_formatter("{x:g}")


def _curves(done: list[dict[str, Any]]) -> Figure:
    figure = Figure((10, 3.6), layout="constrained")
    loss, bleu = figure.subplots(1, 2)

    def draw(axes: Axes, name: str, title: str, marker: str) -> None:
        for entry in done:
            points = [(record["step"], record[name]) for record in entry["curve"] if name in record]
            axes.plot(*zip(*points, strict=True) if points else ([], []), marker=marker)
        axes.set(xlabel="Step", ylabel=title)

    draw(loss, "tokens", "Training loss per target token, nats", "")
    draw(bleu, "val_bleu", "Validation BLEU", "o")
    labels = [entry["label"] for entry in done]
    figure.legend(loss.lines, labels, loc="outside right upper", frameon=False)
    return figure


def _svg(figure: Figure) -> str:
    stream = io.StringIO()
    figure.savefig(
        stream, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
    )
    return "<svg" + stream.getvalue().partition("<svg")[2]
