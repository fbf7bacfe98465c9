"""Times Impasto beside its peers, compares their outputs, and prints Markdown tables."""

import argparse
import json
import os
import re
import sys
import tempfile
from dataclasses import asdict
from importlib import metadata, util
from pathlib import Path

from bench.cases import Case, corpus_case, corpus_entries, noise_case
from bench.engines import ENGINES, OURS, Setup
from bench.networks import NETWORKS
from bench.race import precompile, race
from bench.report import Report, Row
from bench.suites import SUITES, Suite


def parse_arguments() -> argparse.Namespace:
    suites = "\n".join(f"  {name:<11} {suite.title}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        "python3 -m bench",
        description=__doc__,
        epilog=f"suites:\n{suites}",
        formatter_class=argparse.RawTextHelpFormatter,
    )
    program = os.environ.get("IMPASTO_PROGRAM", Path(__file__).parents[1] / "build/release/impasto")
    parser.add_argument("suites", nargs="+", choices=SUITES, metavar="SUITE")
    parser.add_argument("--models", nargs="+", metavar="NAME", help="only these networks or corpus models")
    parser.add_argument("--peers", nargs="*", choices=ENGINES, metavar="NAME", help="in place of the suite's")
    parser.add_argument("--threads", type=int, default=2, help="for every engine (default: 2)")
    parser.add_argument("--rounds", type=int, default=5, help="turns that each engine gets (default: 5)")
    parser.add_argument("--runs", type=int, help="frames in a turn (default: 5 on the CPU, 60 on a GPU)")
    parser.add_argument(
        "--program", type=Path, default=program, help="default: IMPASTO_PROGRAM, or the release build"
    )
    parser.add_argument(
        "--corpus", type=Path, default=os.environ.get("IMPASTO_CORPUS"), help="default: IMPASTO_CORPUS"
    )
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write all figures here")
    arguments = parser.parse_args()
    if not arguments.program.is_file():
        parser.error(f"{arguments.program} is missing: build it with scripts/demo, or name it with --program")
    if not arguments.corpus and any(SUITES[name].corpus for name in arguments.suites):
        parser.error("the real models need --corpus or IMPASTO_CORPUS")
    return arguments


def make_cases(suite: Suite, arguments: argparse.Namespace, folder: Path) -> list[Case]:
    entries = corpus_entries(arguments.corpus) if suite.corpus else {}
    known = list(entries or NETWORKS)
    names = [name for name in known if name in (arguments.models or known)]
    if not names:
        sys.exit(f"--models names none of {', '.join(known)}")
    if suite.corpus:
        return [corpus_case(arguments.corpus, entries[name]) for name in names]
    networks = [NETWORKS[name] for name in names]
    return [
        noise_case(net.write(folder), net.cpu_size if suite.device == "cpu" else net.gpu_size)
        for net in networks
    ]


def choose_engines(suite: Suite, wanted: list[str] | None, notes: list[str]) -> list[str]:
    chosen = [OURS]
    for name in suite.rivals if wanted is None else wanted:
        engine = ENGINES[name]
        if engine.library and not util.find_spec(engine.library):
            notes.append(f"{name} is not installed.")
            continue
        chosen.append(name)
        if engine.library:
            held = ", which cannot be held to AVX2" if suite.avx2 and engine.avx2_environment is None else ""
            notes.append(f"{name} is version {metadata.version(engine.library)}{held}.")
    return chosen


def processor() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else os.uname().machine


def run_suite(name: str, arguments: argparse.Namespace, folder: Path) -> Report:
    suite = SUITES[name]
    report = Report(name, suite.title, hardware=f"{processor()}: " if suite.device == "cpu" else "")
    engines = choose_engines(suite, arguments.peers, report.notes)
    cases = make_cases(suite, arguments, folder)
    runs = arguments.runs or (5 if suite.device == "cpu" else 60)
    cores = len(os.sched_getaffinity(0))
    for threads in [count for count in suite.thread_counts if count <= cores] or [arguments.threads]:
        setup = Setup(arguments.program.resolve(), suite.device, suite.precision, threads, suite.avx2)
        if "torch.compile" in engines:
            precompile("torch.compile", cases, setup)
        for case in cases:
            figures = race(case, engines, setup, arguments.rounds, runs)
            if (used := figures[OURS]["precision"]) != suite.precision:
                raise RuntimeError(f"this processor cannot race in {suite.precision}: Impasto ran in {used}")
            agrees = figures[OURS]["error"] <= case.bound(suite.precision)
            report.rows.append(Row(case.name, case.size, threads, figures, agrees))
            times = ", ".join(f"{engine} {figures[engine]['median_ms']:.3f} ms" for engine in engines)
            print(f"{case.name}: {times}", file=sys.stderr, flush=True)
    report.hardware += report.rows[-1].engines[OURS]["device_description"]
    report.notes.insert(0, f"Medians of {arguments.rounds} interleaved rounds of {runs} frames.")
    return report


def main() -> None:
    arguments = parse_arguments()
    reports = []
    for name in arguments.suites:
        with tempfile.TemporaryDirectory() as folder:
            try:
                report = run_suite(name, arguments, Path(folder))
            except RuntimeError as error:
                sys.exit(str(error))
        tables = [table(report) for table in SUITES[name].tables]
        print(
            f"### {report.title}",
            " ".join([f"{report.hardware}.", *report.notes]),
            *tables,
            "",
            sep="\n\n",
            end="",
            flush=True,
        )
        reports.append(report)
        if arguments.json:
            arguments.json.write_text(json.dumps(list(map(asdict, reports)), indent=1))
    if not all(row.agrees for report in reports for row in report.rows):
        sys.exit("Impasto's result is outside its error bound")


if __name__ == "__main__":
    main()
