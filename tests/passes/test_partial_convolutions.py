"""A block that replaces some channels of a layer's result passes the others on without a copy."""

import json

import pytest

from small_models import model, normal, onnx_runtime, relative_error, save

SIZE = (2, 3, 9, 14)
WEIGHTS = {
    "first": normal(48, 3, 3, 3) / 5,
    "bias": normal(48),
    "partial": normal(16, 16, 3, 3) / 12,
    "mix": normal(32, 32, 3, 3) / 17,
    "last": normal(3, 32, 1, 1) / 6,
}
GATED = "m = Conv<pads = [1,1,1,1]>(j, mix) s = Sigmoid(m) z = Mul(j, s)"

# Each block has the thirds `p`, `q` and `r` of the result `a`, and `n`, which is computed from `r`.
OVERLAPPING = {
    f"{kept} kept {end}": f"j = Concat<axis = 1>({parts}) {GATED}"
    for kept in "pqr"
    for end, parts in {"first": f"{kept}, n", "last": f"n, {kept}"}.items()
} | {
    "another third is read later": """j = Concat<axis = 1>(q, n) k = Concat<axis = 1>(p, p) t = Tanh(k)
        z = Mul(j, t)"""
}
OTHERS = {
    "the whole result is read too": "j = Concat<axis = 1>(n, q) m = ReduceMax<axes = [1]>(a) z = Mul(j, m)",
    "the kept part is mirrored": "f = Slice(q, back, start, columns, back) j = Concat<axis = 1>(n, f) "
    + GATED,
    "the kept part is in the middle": "u, v = Split<axis = 1>(n) j = Concat<axis = 1>(u, q, v) " + GATED,
    "the parts join along the rows": "h = Concat<axis = 2>(n, q) j = Concat<axis = 1>(h, h) " + GATED,
}


def network(block):
    body = f"""a = Conv<pads = [1,1,1,1]>(x, first, bias) p, q, r = Split<axis = 1>(a)
        n = Conv<pads = [1,1,1,1]>(r, partial) {block} y = Conv(z, last)"""
    constants = WEIGHTS | {"back": [-1], "start": [-100], "columns": [3]}
    return model(f"(float{list(SIZE)} x) => (float[] y)", body, 17, **constants)


@pytest.mark.parametrize("name", [name for name in OVERLAPPING if "kept" in name])
def test_no_step_copies(impasto, tmp_path, name):
    options = "--device", "reference", "--runs", 1, "--profile", "--json"
    report = json.loads(impasto("bench", save(network(OVERLAPPING[name]), tmp_path), *options).stdout)
    assert [step["what"].split()[0] for step in report["steps"]] == ["conv"] * 4


@pytest.mark.software_vulkan(stride=4)
@pytest.mark.parametrize("name", OVERLAPPING | OTHERS)
def test_against_onnx_runtime(impasto, device, tmp_path, name):
    net, x = network((OVERLAPPING | OTHERS)[name]), normal(*SIZE)
    (result,) = impasto.eval(save(net, tmp_path), {"x": x}, "--device", device)
    assert relative_error(result, onnx_runtime(net, x=x)[0]) < (1e-5 if device == "cpu" else 5e-3)
