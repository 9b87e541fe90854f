"""The tables of docs/results.md and the README's plot, from docs/results.json."""

import re
from pathlib import Path
from typing import Any

from natjax.console import duration
from natjax.data.text import write_lines
from natjax.evaluation.systems import OURS

# Published BLEU over the same paper's autoregressive baseline, on WMT14 en-de with distillation.
# The third field says whether both figures were confirmed in a source.
_PAPERS = {
    "deep_shallow beam": (28.3, 28.3, False),
    "speculative speculative": (28.73, 28.89, False),
    "ctc argmax": (26.39, 28.07, True),
    "dag lookahead": (27.49, 28.07, True),
    "dag greedy": (27.31, 28.07, True),
    "cmlm mask_predict": (27.03, 27.74, False),
    "refinement refine": (21.61, 24.57, False),
    "refinement adaptive": (21.54, 24.57, False),
    "nat argmax": (19.99, 28.07, True),
    "fertility argmax": (17.69, 23.45, True),
    "fertility npd": (18.66, 23.45, True),
    "synst argmax": (20.74, 26.87, False),
    "flowseq argmax": (21.45, 27.16, False),
    "hints argmax": (21.11, 27.30, True),
    "hints rescore": (25.20, 27.30, True),
    "imitation argmax": (22.44, 27.41, False),
    "imitation rescore": (24.15, 27.41, False),
    "reinforce argmax": (19.15, 24.29, False),
    "fs_decoder beam": (22.27, 24.29, False),
}
_TABLE = re.compile(r"(<!-- table: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def write(record: dict[str, Any], docs: Path) -> None:
    page = docs / "results.md"
    write_lines(page, filled(page.read_text(), record).splitlines())
    if "timing" in record["reference"]:
        _plot(record["reference"], docs / "frontier.svg")


def filled(page: str, record: dict[str, Any]) -> str:
    return _TABLE.sub(lambda found: found[1] + _table(found[2], record) + found[3], page)


def _table(name: str, record: dict[str, Any]) -> str:
    """Columns that would be empty are left out."""
    task, rows = record[name], []
    speeds = {(s["model"], s["search"]): s for s in task.get("timing", []) if s["engine"] == OURS}
    teacher = task["rows"].get("transformer", {}).get("scores", {}).get("beam")
    for label, row in task["rows"].items():
        for number, (search, scores) in enumerate(row["scores"].items()):
            paper = _PAPERS.get(f"{label} {search}") if name == "reference" else None
            speed, training = speeds.get((label, search)), None if number else row["training"]
            rows.append(
                {
                    "Experiment": f"`{label}`" if label == row["experiment"] else label,
                    "Search": search,
                    "BLEU": f"{scores['bleu']:.2f}",
                    "chrF": f"{scores['chrf']:.1f}",
                    "Share": teacher and f"{scores['bleu'] / teacher['bleu']:.3f}",
                    "Paper's": paper and f"{paper[0] / paper[1]:.2f}{'' if paper[2] else '†'}",
                    "Gain": "gain" in scores and "{gain:+.2f}, p = {p:.3f}".format_map(scores),
                    "Suffixes": "suffix_accuracy" in scores and f"{scores['suffix_accuracy']:.1%}",
                    "Repeats": f"{scores['repeated_words']:.1%}",
                    "ms": speed and f"{speed['latency_ms']['median']:.1f}",
                    "Speed-up": speed and "speed_up" in speed and f"{speed['speed_up']:.2f}",
                    "Sentences/s": speed and f"{speed['sentences_per_second']:,.0f}",
                    "Updates": training and f"{training['step']:,}",
                    "Training": training and duration(training["seconds"]),
                    "On": training
                    and "{hardware}, {precision}".format_map(training).removeprefix("1 x "),
                }
            )
    missing = f"Not run: {', '.join(f'`{label}`' for label in task['missing'])}.\n"
    if not rows:
        return missing
    shown = [column for column in rows[0] if any(row[column] for row in rows)]
    lines = [shown, ["---"] * len(shown), *([row[c] or "" for c in shown] for row in rows)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    return f"{table}\n{missing}" if task["missing"] else table


def _plot(task: dict[str, Any], path: Path) -> None:
    """CTranslate2 is drawn at our score for the same model and search. It runs in int8."""
    import matplotlib
    from matplotlib.figure import Figure

    from natjax.sweeps.page import STYLE, latency_axis

    with matplotlib.rc_context(STYLE):
        figure = Figure((9, 5), layout="constrained", facecolor="white")
        axes = figure.subplots()
        for system in (system for system in task["timing"] if "speed_up" in system):
            model, search, is_ours = system["model"], system["search"], system["engine"] == OURS
            if not is_ours and (system["shortlist"] or model != "transformer"):
                continue
            at = 1 / system["speed_up"], task["rows"][model]["scores"][search]["bleu"]
            name = model if is_ours else "CTranslate2"
            name += f", {search}" * (model == "transformer")
            name += f", {system['precision']}" * (system["precision"] != "int8")
            colour = "C3" if model == "fast" else "C0" if is_ours else "black"
            axes.plot(*at, "o" if is_ours else "s", color=colour)
            axes.annotate(
                name,
                at,
                (0, 5) if is_ours else (-15, 6) if search == "beam" else (0, -13),
                textcoords="offset points",
                ha="center",
                size=8,
                color=colour,
            )
        latency_axis(axes)
        axes.set(ylabel="BLEU", title="Multi30k de-en, size tiny, two CPU cores")
        axes.set_xlabel("Median latency at batch 1, over that of CTranslate2's greedy search")
        figure.savefig(path, metadata={"Date": None, "Creator": None})
