"""Benchmarks Impasto against other engines (its peers), compares outputs, and prints Markdown tables."""

import argparse
import json
import os
import re
import sys
import tempfile
from collections.abc import Collection, Iterator
from dataclasses import asdict
from importlib import metadata, util
from pathlib import Path

from bench.cases import (
    BOUNDS,
    Case,
    architecture_case,
    corpus_case,
    corpus_entries,
    exported_case,
    noise_case,
)
from bench.engines import ENGINES, OURS, Setup
from bench.harness import Race, loaded_races
from bench.networks import NETWORKS
from bench.report import Report, Row, profile_table
from bench.suites import SUITES, Suite


def parse_arguments() -> argparse.Namespace:
    suites = "\n".join(f"  {name:<17} {suite.title}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        "python3 -m bench",
        description=__doc__,
        epilog=f"suites:\n{suites}",
        formatter_class=argparse.RawTextHelpFormatter,
    )
    program = os.environ.get("IMPASTO_PROGRAM", Path(__file__).parents[1] / "build/release/impasto")
    parser.add_argument("suites", nargs="+", choices=SUITES, metavar="SUITE")
    parser.add_argument(
        "--models", nargs="+", metavar="NAME", help="run only these networks or corpus models"
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=ENGINES,
        metavar="NAME",
        help="the engines to compare with (default: the suite's)",
    )
    parser.add_argument("--precision", choices=BOUNDS, help="the precision (default: the suite's)")
    parser.add_argument(
        "--profile", action="store_true", help="also time Impasto's steps, and list the slowest"
    )
    parser.add_argument("--threads", type=int, default=2, help="CPU threads for every engine (default: 2)")
    parser.add_argument("--rounds", type=int, default=5, help="interleaved timing rounds (default: 5)")
    parser.add_argument(
        "--load",
        type=int,
        default=1,
        metavar="N",
        help="load and compile this many models side by side (default: 1)",
    )
    parser.add_argument("--runs", type=int, help="timed runs per round (default: the suite's)")
    parser.add_argument(
        "--program",
        type=Path,
        default=program,
        help="the impasto program (default: IMPASTO_PROGRAM, or the release build)",
    )
    parser.add_argument(
        "--corpus",
        type=Path,
        default=os.environ.get("IMPASTO_CORPUS"),
        help="the corpus folder (default: IMPASTO_CORPUS)",
    )
    parser.add_argument("--exported", type=Path, metavar="FOLDER", help="the output folder of bench.export")
    parser.add_argument(
        "--architectures", type=Path, metavar="FOLDER", help="the output folder of bench.architectures"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write all measurements to this file")
    arguments = parser.parse_args()
    if not arguments.program.is_file():
        parser.error(f"{arguments.program} is missing: build it with scripts/demo, or name it with --program")
    for name in arguments.suites:
        if (models := SUITES[name].models) != "reference" and not getattr(arguments, models):
            parser.error(f"the suite {name} needs --{models}")
    return arguments


def make_cases(suite: Suite, arguments: argparse.Namespace, folder: Path) -> list[Case]:
    def chosen(known: Collection[str]) -> list[str]:
        names = [name for name in known if name in (arguments.models or known)]
        return names or sys.exit(f"there are no such models among: {', '.join(known)}")

    if suite.models == "corpus":
        entries = corpus_entries(arguments.corpus)
        return [corpus_case(arguments.corpus, entries[name]) for name in chosen(entries)]
    if suite.models == "architectures":
        return [
            architecture_case(arguments.architectures / f"{name}.onnx", suite.sizes[name])
            for name in chosen(suite.sizes)
        ]
    if suite.models == "exported":
        files = {file.stem: file for file in sorted(arguments.exported.glob("*.onnx"))}
        return [exported_case(files[name]) for name in chosen(files)]
    return [
        noise_case(net.write(folder), net.cpu_size if suite.device == "cpu" else net.gpu_size)
        for net in map(NETWORKS.__getitem__, chosen(NETWORKS))
    ]


def choose_engines(suite: Suite, wanted: list[str] | None, notes: list[str]) -> list[str]:
    chosen = [OURS]
    for name in suite.peers if wanted is None else wanted:
        engine = ENGINES[name]
        if engine.library and not util.find_spec(engine.library):
            notes.append(f"{name} is not installed.")
            continue
        chosen.append(name)
        if engine.library:
            caveat = (
                ", which cannot be held to AVX2" if suite.avx2 and engine.avx2_environment is None else ""
            )
            notes.append(f"{name} is version {metadata.version(engine.library)}{caveat}.")
    return chosen


def processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else os.uname().machine


def run_race(race: Race, setup: Setup, rounds: int, runs: int) -> Row:
    case, measurements = race.case, race.run(rounds, runs)
    if (used := measurements[OURS]["precision"]) != setup.precision:
        raise RuntimeError(f"this processor cannot run in {setup.precision}: Impasto ran in {used}")
    agrees = measurements[OURS]["error"] <= case.bound(setup.precision)
    return Row(case.name, case.size, setup.threads, measurements, agrees)


def run_suite(name: str, arguments: argparse.Namespace, folder: Path) -> Iterator[Report]:
    """Yields the report so far after each model, so that an interrupted suite keeps its results."""
    suite = SUITES[name]
    precision = arguments.precision or suite.precision
    runs = arguments.runs or suite.runs
    report = Report(name, suite.title.replace(suite.precision, precision), hardware="")
    report.notes.append(f"Medians of {arguments.rounds} interleaved rounds of {runs} runs.")
    engines = choose_engines(suite, arguments.peers, report.notes)
    cases = make_cases(suite, arguments, folder)
    program = arguments.program.resolve()
    cores = len(os.sched_getaffinity(0))
    for threads in [count for count in suite.thread_counts if count <= cores] or [arguments.threads]:
        setup = Setup(program, suite.device, precision, threads, suite.avx2, arguments.profile)
        for race in loaded_races(cases, engines, setup, arguments.load):
            try:
                row = run_race(race, setup, arguments.rounds, runs)
            except RuntimeError as error:
                outcome = f"{race.case.name} failed: {error}"
                report.failures.append(outcome)
            else:
                outcome = f"{race.case.name}: " + ", ".join(
                    f"{engine} {row.ms(engine):.3f} ms" for engine in engines
                )
                report.rows.append(row)
                device = row.engines[OURS]["device_description"]
                report.hardware = f"{processor()}: {device}" if suite.device == "cpu" else device
            print(outcome, file=sys.stderr, flush=True)
            yield report


def print_report(report: Report, profile: bool) -> None:
    parts = [f"### {report.title}"]
    if report.rows:
        parts.append(" ".join([f"{report.hardware}.", *report.notes]))
        parts += [table(report) for table in SUITES[report.suite].tables]
        if profile:
            parts.append(profile_table(report))
    print(*parts, *report.failures, sep="\n\n", end="\n\n", flush=True)


def main() -> None:
    arguments = parse_arguments()
    reports = {}
    for name in arguments.suites:
        with tempfile.TemporaryDirectory() as folder:
            for report in run_suite(name, arguments, Path(folder)):
                reports[name] = report
                if arguments.json:
                    arguments.json.write_text(json.dumps(list(map(asdict, reports.values())), indent=1))
        print_report(reports[name], arguments.profile)
    if any(report.failures for report in reports.values()):
        sys.exit("some benchmarks failed")
    if not all(row.agrees for report in reports.values() for row in report.rows):
        sys.exit("Impasto's result is outside its error bound")


if __name__ == "__main__":
    main()
