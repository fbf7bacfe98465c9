"""Tests the benchmark harness, which compares Impasto with other engines."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bench.cases import relative_error
from bench.report import Report, Row, speed_table

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "name, size, precision", [("selfie", "256x144", "fp32"), ("sinet", "320x320", "fp16")]
)
def test_a_benchmark_compares_outputs_and_prints_tables(impasto, corpus, tmp_path, name, size, precision):
    """In fp16, sinet overflows on noise, so it must be timed on its picture."""
    arguments = ["corpus", "--models", name, "--precision", precision, "--rounds", "1", "--runs", "1"]
    arguments += ["--json", tmp_path / "results.json"]
    command = [sys.executable, "-m", "bench", *arguments, "--program", impasto.path, "--corpus", corpus]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert f"| {name} | {size} |" in result.stdout
    (row,) = json.loads((tmp_path / "results.json").read_text())[0]["rows"]
    assert row["agrees"]
    assert list(row["engines"]) == ["impasto", "onnxruntime"]


def test_the_pytorch_peer_computes_the_same_result(impasto, tmp_path):
    arguments = ["cpu", "--models", "denoise", "--peers", "pytorch", "--rounds", "1", "--runs", "1"]
    command = [sys.executable, "-m", "bench", *arguments, "--program", impasto.path]
    subprocess.run([*command, "--json", tmp_path / "results.json"], cwd=ROOT, check=True, timeout=300)
    (row,) = json.loads((tmp_path / "results.json").read_text())[0]["rows"]
    assert row["engines"]["pytorch"]["error"] < 1e-4


def test_ratios_are_against_each_networks_fastest_peer():
    def row(name, *times):
        figures = [{"median_ms": time, "error": 0} for time in times]
        return Row(name, (8, 8), 2, dict(zip(["impasto", "openvino", "ncnn"], figures, strict=True)), True)

    lines = speed_table(Report("cpu", "", "", rows=[row("a", 10, 80, 90), row("b", 10, 20, 5)])).splitlines()
    assert "| 8.00x | 9.00x | 8.00x |" in lines[2]
    assert "| 2.00x | 0.50x | 0.50x |" in lines[3]
    assert "| **4.00x** | **2.12x** | **2.00x** |" in lines[4]


def test_the_error_is_that_of_the_worst_output():
    exact = np.float32([3, 4])
    assert relative_error([exact, exact + np.float32([0, 1])], [exact, exact]) == pytest.approx(0.2)
    assert np.isnan(relative_error([exact, exact * np.nan], [exact, exact]))
    assert np.isnan(relative_error([exact[None]], [exact]))
