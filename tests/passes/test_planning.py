"""Planning takes time linear in the number of nodes, whatever the shape of the graph."""

import re
import shutil
import subprocess

import numpy as np
import pytest

from small_models import planar, save, unit_filter

WEIGHTS = {"w": unit_filter(), "gains": np.full((3, 1, 1), 0.5), "zero": [0], "one": [1], "three": [3]}


def chain(*layers):
    """Each layer reads {x} and writes {y}, and may have values of its own such as t{n}."""
    nodes_each = " ".join(layers).count(" = ")

    def body(nodes):
        count = nodes // nodes_each
        text = (" ".join(layers).format(x=f"v{n}", y=f"v{n + 1}", n=n) for n in range(count))
        return f"v0 = Conv(x, w) {' '.join(text)} y = Relu(v{count})"

    return body


def branches(join):
    """All branches are computed before any is read, so that their results are live together."""

    def body(nodes):
        names = [f"b{n}" for n in range(nodes // 2)]
        text = " ".join(f"a{name} = Conv(x, w) {name} = Relu(a{name})" for name in names)
        return f"{text} {join.format(', '.join(names))}"

    return body


GRAPHS = {
    "convolutions": chain("t{n} = Conv({x}, w) {y} = Relu(t{n})"),
    "convolutions with weights of their own": chain(
        "g{n} = Constant<value_float = {n}.5>() w{n} = Mul(w, g{n}) {y} = Conv({x}, w{n})"
    ),
    "activations": chain("{y} = Tanh({x})"),
    "scales": chain("{y} = Mul({x}, gains)"),
    "readers of one value": chain("t{n} = Conv({x}, w) {y} = Add(t{n}, v0)"),
    "shape arithmetic": chain(
        "s{n} = Shape({x}) t{n} = Mul(s{n}, one) r{n} = Reshape({x}, t{n})", "{y} = Conv(r{n}, w)"
    ),
    "nested concatenations": chain(
        "c{n} = Concat<axis = 1>({x}, v0) s{n} = Slice(c{n}, zero, three, one) {y} = Conv(s{n}, w)"
    ),
    "sum of branches": branches("y = Sum({})"),
    "concatenation of branches": branches("c = Concat<axis = 0>({}) y = ReduceMean(c, zero)"),
}


def instructions_to_plan(impasto, folder, body):
    """Returns the instruction count, which unlike a time is the same on a busy machine."""
    net = save(planar(body, **WEIGHTS), folder)
    counter = [
        "valgrind",
        "--tool=cachegrind",
        "--cache-sim=no",
        f"--cachegrind-out-file={folder / 'counts'}",
    ]
    command = [impasto.path, "info", net, "--size", "16x16", "--device", "cpu", "--threads", "1"]
    result = subprocess.run([*counter, *command], capture_output=True, text=True, timeout=600)
    assert result.returncode == 0 and "steps at 16x16" in result.stdout, result
    return int(re.search(r"^summary: (\d+)", (folder / "counts").read_text(), re.MULTILINE)[1])


@pytest.fixture(scope="module")
def start_up(impasto, tmp_path_factory):
    """Returns the instruction count for a graph of one node."""
    if shutil.which("valgrind") is None:
        pytest.skip("valgrind is not installed")
    if subprocess.run(["valgrind", "--tool=none", impasto.path, "--version"], capture_output=True).returncode:
        pytest.skip("valgrind cannot run this build")
    return instructions_to_plan(impasto, tmp_path_factory.mktemp("planning"), "y = Conv(x, w)")


@pytest.mark.parametrize("name", GRAPHS)
def test_work_grows_in_proportion_to_the_nodes(impasto, tmp_path, start_up, name):
    few, many = (
        (instructions_to_plan(impasto, tmp_path, GRAPHS[name](nodes)) - start_up) / nodes
        for nodes in (125, 1000)
    )
    assert many < 1.15 * few
