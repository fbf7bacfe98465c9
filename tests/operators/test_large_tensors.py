"""Results of 32 MB or more, for which the CPU has separate code with non-temporal stores."""

import numpy as np
import pytest

from small_models import model, save

ONNX_TYPES = {"float32": "float", "float64": "double"}


@pytest.fixture
def check(impasto, engine, tmp_path):
    def compare(body, dtype, shape, reference, **constants):
        x = np.random.default_rng(0).integers(0, 256, shape, np.uint8).astype(dtype)
        expected = reference(x)
        assert expected.nbytes >= 32 << 20
        kind = ONNX_TYPES.get(dtype, dtype)
        signature = f"({kind}{list(shape)} x) => ({kind}{list(expected.shape)} y)"
        [y] = impasto.eval(save(model(signature, body, **constants), tmp_path), {"x": x}, *engine)
        assert np.array_equal(y, expected)

    return compare


@pytest.mark.parametrize(
    "dtype, shape, order",
    [
        ("uint8", (5801, 5807), (1, 0)),
        ("float16", (3, 2311, 2437), (0, 2, 1)),
        ("float64", (2053, 2, 1027), (2, 1, 0)),
        ("float32", (2, 67, 251, 257), (0, 2, 3, 1)),
        ("float32", (2, 251, 257, 67), (0, 3, 1, 2)),
        ("float32", (7, 9, 5, 11, 6, 7, 9, 7), (7, 6, 5, 4, 3, 2, 1, 0)),
        ("float32", (3, 1671, 1679), (1, 2, 0)),
        ("float16", (2371, 2377, 3), (2, 0, 1)),
        ("float32", (359, 353, 67), (1, 0, 2)),
    ],
)
def test_transposes(check, dtype, shape, order):
    check(f"y = Transpose<perm = {list(order)}>(x)", dtype, shape, lambda x: x.transpose(order))


def test_a_transpose_of_a_crop_that_runs_backwards(check):
    body = "s = Slice(x, starts, ends, axes, steps) y = Transpose(s)"
    window = {"starts": [-2, 3], "ends": [0, -5], "axes": [0, 1], "steps": [-1, 1]}
    check(body, "float32", (2917, 2909), lambda x: x[-2:0:-1, 3:-5].T, **window)


@pytest.mark.parametrize("mode", ["constant", "reflect"])
@pytest.mark.parametrize("dtype, shape", [("float32", (1201, 1213, 4)), ("float16", (3, 2371, 2377))])
def test_pads(check, mode, dtype, shape):
    widths = [(0, 1), (3, 2), (1, 2)]
    body = f'y = Pad<mode = "{mode}">(x, pads)'
    check(body, dtype, shape, lambda x: np.pad(x, widths, mode), pads=np.transpose(widths).ravel())


@pytest.mark.parametrize(
    "dtype, shape, axis",
    [
        ("float32", (2903, 2903), 0),
        ("float32", (2903, 2903), 1),
        ("float64", (211, 20011), 1),
        ("float16", (4099, 4111), 1),
        ("uint8", (5801, 5807), 1),
        ("float32", (1671, 1679, 3), 2),
    ],
)
def test_gathers(check, dtype, shape, axis):
    order = np.random.default_rng(1).permutation(shape[axis])
    body = f"y = Gather<axis = {axis}>(x, order)"
    check(body, dtype, shape, lambda x: x.take(order, axis), order=order)
