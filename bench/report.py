"""A suite's results, and the Markdown tables that show them."""

import heapq
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from bench.engines import ENGINES, OURS, Measurements

MEGABYTE = 1 << 20
SLOWEST_STEPS = 3


@dataclass
class Row:
    name: str
    size: tuple[int, int]
    threads: int
    engines: dict[str, Measurements]
    agrees: bool  # Whether Impasto's result is within its error bound.

    def ms(self, engine: str) -> float:
        return float(self.engines[engine]["median_ms"])


@dataclass
class Report:
    suite: str
    title: str
    hardware: str
    notes: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # One line for each model whose benchmark failed.

    @property
    def engines(self) -> list[str]:
        return list(self.rows[0].engines)

    @property
    def peers(self) -> list[str]:
        return [name for name in self.engines if ENGINES[name].is_peer]


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, rule, *rows])


def milliseconds(value: float | None) -> str:
    return "-" if value is None else f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def speed_table(report: Report) -> str:
    """Returns a table of times in ms, and of Impasto's speed-up over each peer."""

    def ratio_to(peers: list[str]) -> Callable[[Row], float]:
        return lambda row: min(map(row.ms, peers)) / row.ms(OURS)

    ratios = {f"vs {peer}": ratio_to([peer]) for peer in report.peers}
    if len(ratios) > 1:
        ratios["vs fastest"] = ratio_to(report.peers)
    lines = [
        [
            row.name,
            "{}x{}".format(*row.size),
            *(milliseconds(row.ms(engine)) for engine in report.engines),
            *(f"{ratio(row):.2f}x" for ratio in ratios.values()),
            f"{row.engines[OURS]['error']:.1e}" + ("" if row.agrees else " (too large)"),
        ]
        for row in report.rows
    ]
    if ratios:
        means = [
            f"**{statistics.geometric_mean(map(ratio, report.rows)):.2f}x**" for ratio in ratios.values()
        ]
        lines.append(["geometric mean", "", *[""] * len(report.engines), *means, ""])
    table = markdown(
        ["model", "size", *(f"{engine} ms" for engine in report.engines), *ratios, "error"], lines
    )
    errors = [f"{peer} {max(row.engines[peer]['error'] for row in report.rows):.1e}" for peer in report.peers]
    return table + (f"\n\nThe peers' largest errors: {', '.join(errors)}." if errors else "")


def start_table(report: Report) -> str:
    """Returns a table of Impasto's start-up times and memory use."""
    lines = []
    for row in report.rows:
        ours = row.engines[OURS]
        steps = [ours["load_ms"], ours["plan_ms"], ours["first_frame_ms"], ours["warm_frame_ms"]]
        times = [*steps, sum(steps[:3]) - steps[3], ours["replan_ms"]]
        arena = ours["arena_bytes"]
        lines.append(
            [
                row.name,
                *map(milliseconds, times),
                f"{arena / MEGABYTE:.1f}",
                f"{arena / ours['live_bytes']:.2f}",
            ]
        )
    titles = ["load", "plan", "first frame", "warm frame", "start-up over warm", "new size"]
    return markdown(["model", *(f"{title} ms" for title in titles), "arena MB", "arena / live"], lines)


def profile_table(report: Report) -> str:
    """Returns a table of each model's slowest steps."""
    lines = []
    for row in report.rows:
        steps = row.engines[OURS]["steps"]
        total = sum(step["ms"] for step in steps)
        for step in heapq.nlargest(SLOWEST_STEPS, steps, key=lambda step: step["ms"]):
            rates = [
                f"{step[work] / step['ms'] / 1e6:.0f}" if step["ms"] else "-" for work in ("flops", "bytes")
            ]
            what = f"{row.name}: {step['what']} [{step['kernel']}]"
            lines.append([what, milliseconds(step["ms"]), f"{step['ms'] / total:.0%}", *rates])
    return markdown(["step", "ms", "share", "GFLOP/s", "GB/s"], lines)


def scaling_table(report: Report) -> str:
    """Returns a table of times in ms, and of the speed-up over the lowest thread count."""
    counts = sorted({row.threads for row in report.rows})
    lines = []
    for name in dict.fromkeys(row.name for row in report.rows):
        for engine in report.engines:
            times = {row.threads: row.ms(engine) for row in report.rows if row.name == name}
            cells = {
                count: f"{milliseconds(ms)} ({times[min(times)] / ms:.1f}x)" for count, ms in times.items()
            }
            lines.append([f"{name}, {engine}", *(cells.get(count, "-") for count in counts)])
    return markdown(["threads", *map(str, counts)], lines)
