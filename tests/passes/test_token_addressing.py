"""Padding, shifts and window partitions become the index tables of attention."""

import json

import pytest

from small_models import model, normal, onnx_runtime, relative_error, save

pytestmark = pytest.mark.software_vulkan

HEADS, HEAD_DIM, SIDE = 2, 8, 4
WIDTH = HEADS * HEAD_DIM
BOUNDS = {"fp32": 1e-4, "fp16": 5e-3}


def roll(source, target, by):
    return f"""top{target} = Slice({source}, zero, {by}, rows)
        bottom{target} = Slice({source}, {by}, end, rows)
        r{target} = Concat<axis = 1>(bottom{target}, top{target})
        left{target} = Slice(r{target}, zero, {by}, columns)
        right{target} = Slice(r{target}, {by}, end, columns)
        {target} = Concat<axis = 2>(right{target}, left{target})"""


def shifted_windows(rows, columns, border):
    """Attention in shifted windows of a batch of two images, whose projections are padded by one pixel."""
    down, across = (rows + 2) // SIDE, (columns + 2) // SIDE
    body = f"""a = Conv(x, to_qkv) t = Transpose<perm = [0, 2, 3, 1]>(a) p = Pad<mode = "{border}">(t, pads)
        {roll("p", "shifted", "forth")}
        g = Reshape(shifted, grid) w = Transpose<perm = [0, 1, 3, 2, 4, 5]>(g) u = Reshape(w, heads)
        h = Transpose<perm = [0, 2, 1, 3]>(u) q, k, v = Split<axis = 1, num_outputs = 3>(h)
        l = Transpose<perm = [0, 1, 3, 2]>(k) s = MatMul(q, l) e = Softmax(s) m = MatMul(e, v)
        n = Transpose<perm = [0, 2, 1, 3]>(m) f = Reshape(n, windows)
        i = Transpose<perm = [0, 1, 3, 2, 4, 5]>(f)
        j = Reshape(i, image) {roll("j", "restored", "back")}
        z = Transpose<perm = [0, 3, 1, 2]>(restored) y = Conv(z, last)"""
    return model(
        f"(float[2, 3, {rows}, {columns}] x) => (float[] y)",
        body,
        to_qkv=normal(3 * WIDTH, 3, 1, 1) / 3,
        last=normal(3, WIDTH, 3, 3) / 12,
        pads=[0, 1, 1, 0] * 2,
        grid=[2, down, SIDE, across, SIDE, -1],
        heads=[-1, SIDE**2, 3 * HEADS, HEAD_DIM],
        windows=[2, down, across, SIDE, SIDE, WIDTH],
        image=[2, rows + 2, columns + 2, WIDTH],
        **{"zero": [0], "end": [2**31], "forth": [3], "back": [-3], "rows": [1], "columns": [2]},
    )


@pytest.mark.parametrize("tiles", [(), ("--tile", "12")], ids=["untiled", "in tiles"])
@pytest.mark.parametrize("precision", BOUNDS)
@pytest.mark.parametrize("border", ["constant", "reflect"])
def test_shifted_windows(impasto, device, tmp_path, border, precision, tiles):
    net, inputs = shifted_windows(22, 34, border), {"x": normal(2, 3, 22, 34)}
    options = "--device", device, "--precision", precision, *tiles
    (result,) = impasto.eval(save(net, tmp_path), inputs, *options)
    assert relative_error(result, onnx_runtime(net, **inputs)[0]) < BOUNDS[precision]


@pytest.mark.parametrize("border", ["constant", "reflect"])
def test_no_step_moves_tokens(impasto, device, tmp_path, border):
    net = save(shifted_windows(22, 34, border), tmp_path)
    report = impasto("bench", net, "--device", device, "--runs", 1, "--profile", "--json")
    kinds = [step["what"].split()[0] for step in json.loads(report.stdout)["steps"]]
    assert kinds == ["conv", "attention", "conv"]
