"""Draws the README's chart from the JSON of `python3 -m bench`: a panel each for the GPU and the CPU."""

import argparse
import json
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from bench.engines import OURS
from bench.report import Report, Row, milliseconds

PANELS = ("gpu-architectures", "cpu")
OUR_COLOUR = "#d9480f"
PEER_COLOURS = ["#495057", "#868e96", "#c4cad0"]


def draw(axes: Axes, report: Report) -> None:
    """Draws speeds relative to each network's fastest peer, since the times span orders of magnitude."""
    colours = dict(zip([OURS, *report.peers], [OUR_COLOUR, *PEER_COLOURS], strict=False))
    height = 0.8 / len(colours)
    for place, row in enumerate(report.rows):
        fastest = min(map(row.ms, report.peers))
        for slot, (engine, colour) in enumerate(colours.items()):
            speed = fastest / row.ms(engine)
            bar = axes.barh(place - 0.4 + (slot + 0.5) * height, speed, height * 0.9, color=colour)
            label = f"{milliseconds(row.ms(engine))} ms" + (f", {speed:.2f}x" if engine == OURS else "")
            axes.bar_label(
                bar, [label], padding=3, fontsize=8, fontweight="bold" if engine == OURS else "normal"
            )
    axes.set_yticks(range(len(report.rows)), ["{}\n{}x{}".format(row.name, *row.size) for row in report.rows])
    axes.invert_yaxis()
    axes.margins(x=0.35, y=0.02)
    axes.tick_params(left=False)
    axes.set_xlabel("speed against the fastest peer")
    axes.set_title("\n".join([report.title, *report.hardware.split(": ")]), fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    keys = [Patch(color=colour, label=engine) for engine, colour in colours.items()]
    axes.legend(handles=keys, loc="lower right", frameon=False, fontsize=8)


def read_reports(files: list[Path]) -> list[Report]:
    """Merges each suite's rows from all the files, since a suite may have been run one model at a time."""
    reports: dict[str, Report] = {}
    for file in files:
        for fields in json.loads(file.read_text()):
            report = reports.setdefault(fields["suite"], Report(**fields | {"rows": []}))
            report.rows += [Row(**row) for row in fields["rows"]]
    return [report for report in reports.values() if report.rows and report.peers]


def main() -> None:
    parser = argparse.ArgumentParser("python3 -m bench.chart", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, metavar="JSON")
    parser.add_argument("--out", type=Path, required=True, metavar="SVG")
    arguments = parser.parse_args()
    found = {report.suite: report for report in read_reports(arguments.results)}
    reports = [found[suite] for suite in PANELS if suite in found]
    if not reports:
        parser.error(f"the files hold no comparison with peers in the suites {' or '.join(PANELS)}")

    # Keep text as text in the SVG, and make the file reproducible.
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "impasto", "font.size": 9})
    height = 1.5 + 0.2 * max(len(report.rows) * (1 + len(report.peers)) for report in reports)
    figure = Figure(figsize=(7.2 * len(reports), height), layout="constrained")
    for index, report in enumerate(reports, start=1):
        draw(figure.add_subplot(1, len(reports), index), report)
    figure.savefig(
        arguments.out, metadata={"Date": None, "Creator": None} if arguments.out.suffix == ".svg" else None
    )


if __name__ == "__main__":
    main()
