"""Small files that demand huge tensors are rejected before anything of that size is allocated."""

import resource

import numpy as np
import pytest
from PIL import Image

from small_models import noise, planar, save, unit_filter

HUGE = 10**9


def doubling(operation, times):
    """Returns nodes that compute each value from two copies of the one before, starting at v0."""
    return " ".join(f"v{n + 1} = {operation}(v{n}, v{n})" for n in range(times))


def added(constant, **weights):
    """Returns a model whose output depends on the value c, which the nodes in `constant` compute."""
    return planar(f"{constant} s = ReduceSum<keepdims = 0>(c) y = Add(x, s)", **weights)


MODELS = {
    "filled constant": added("c = ConstantOfShape(shape)", shape=[HUGE, 100]),
    "overflowing shape": added("c = ConstantOfShape(shape)", shape=[2**40] * 4),
    "range": added("c = Range(zero, end, one)", zero=0.0, end=1e12, one=1.0),
    "expanded constant": added("e = Expand(one, shape) c = Exp(e)", one=1.0, shape=[HUGE, 100]),
    "expanded pixel": added("m = ReduceMax<keepdims = 0>(x) c = Expand(m, shape)", shape=[HUGE, 100]),
    "tiled constant": added("c = Tile(pair, times)", pair=[1.0, 2.0], times=[100 * HUGE]),
    "doubled constant": added(f"{doubling('Concat<axis = 0>', 60)} c = Exp(v60)", v0=[1.0]),
    "one-hot": added("c = OneHot(index, depth, values)", index=[0], depth=100 * HUGE, values=[0.0, 1.0]),
    "noise": added(f"c = RandomUniform<shape = [{HUGE}, 100]>()"),
    "constant product": added(
        "a = Expand(one, shape) c = MatMul(a, a)", one=1.0, shape=[1_000_000, 1_000_000]
    ),
    "padding": planar("y = Pad(x, pads)", pads=[0, 0, HUGE, HUGE, 0, 0, HUGE, HUGE]),
    "convolution's padding": planar(f"y = Conv<pads = [{HUGE}, {HUGE}, 0, 0]>(x, w)", w=unit_filter()),
    "dilation": planar(
        'y = Conv<dilations = [20000, 20000], auto_pad = "SAME_UPPER">(x, w)',
        w=np.ones((3, 3, 3, 3), np.float32),
    ),
    "stride": planar("y = ConvTranspose<strides = [1000000, 1000000]>(x, w)", w=unit_filter()),
    "enlargement": planar("y = Resize(x, , scales)", scales=[1.0, 1.0, 1e6, 1e6]),
    "window": planar(f'y = MaxPool<kernel_shape = [{HUGE}, {HUGE}], auto_pad = "SAME_UPPER">(x)'),
    "tiled picture": planar("y = Tile(x, times)", times=[1, 1, 100_000, 100_000]),
    "doubled picture": planar(f"v0 = Relu(x) {doubling('Concat<axis = 3>', 60)} y = Relu(v60)"),
    "rank": planar("y = Reshape(x, shape)", shape=[1] * 1000 + [-1]),
}


def cap():
    resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))  # This ends a run that would hang.


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("command", ["run", "eval"])
def test_refusal_within_a_gigabyte(impasto, tmp_path, name, command):
    Image.fromarray(noise(16, 16)).save(tmp_path / "in.png")
    np.save(tmp_path / "x.npy", np.ones((1, 3, 16, 16), np.float32))
    files = ["in.png", "out.png"] if command == "run" else ["x=x.npy", "--out", "out"]
    options = ["--device", "cpu", "--threads", 2]
    message = impasto.refuses(
        command, save(MODELS[name], tmp_path), *files, *options, cwd=tmp_path, preexec_fn=cap
    )
    assert "enough memory" not in message and "internal" not in message


@pytest.mark.parametrize("operator", ["MaxPool", "AveragePool"])
def test_long_overlapping_windows_take_no_more_memory_than_their_picture(impasto, tmp_path, operator):
    np.save(tmp_path / "x.npy", np.ones((1, 3, 1, 40_000), np.float32))
    model = save(planar(f"y = {operator}<kernel_shape = [1, 20000]>(x)"), tmp_path)
    impasto(
        "eval",
        model,
        "x=x.npy",
        "--out",
        "out",
        "--device",
        "cpu",
        "--threads",
        2,
        cwd=tmp_path,
        preexec_fn=cap,
    )
    np.testing.assert_allclose(np.load(tmp_path / "out/0.npy"), np.ones((1, 3, 1, 20_001)), 1e-3)
