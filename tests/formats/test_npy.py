"""Reads and writes NumPy files, through a model that returns its input."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from onnx import helper

from small_models import save


def echo(dtype, folder):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype).newbyteorder("="))
    x, y = (helper.make_tensor_value_info(name, code, None) for name in "xy")
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "echo", [x], [y])
    return save(helper.make_model(graph), folder)


COUNTING = np.arange(24).reshape(2, 3, 4)
ARRAYS = {
    **{
        code: COUNTING.astype(code)
        for code in ["?", "i1", "i2", "i4", "u1", "u2", "u4", "f2", "f4", "f8", ">f4", ">i2"]
    },
    "i8": COUNTING + np.iinfo(np.int64).min,
    "u8": np.iinfo(np.uint64).max - COUNTING.astype(np.uint64),
    "fortran": np.asfortranarray(COUNTING),
    "scalar": np.array(1.5, np.float32),
    "empty": np.zeros((2, 0, 3), np.float32),
}


@pytest.mark.parametrize("x", ARRAYS.values(), ids=ARRAYS)
def test_arrays_come_back_unchanged(impasto, tmp_path, x):
    (y,) = impasto.eval(echo(x.dtype, tmp_path), {"x": x}, "--device", "cpu")
    assert_array_equal(y, x.astype(x.dtype.newbyteorder("=")), strict=True)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "cut off"),
        (lambda data: data[:20], "cut off"),
        (lambda data: b"text" + data, "not a .npy file"),
        (lambda data: b"PK" + data, ".npz archive"),
        (lambda data: data.replace(b"<f4", b"<c8"), "not supported"),
        (lambda data: data.replace(b"(2, 3, 4)", b"(2, x, 4)"), "malformed"),
        (lambda data: data.replace(b"(2, 3, 4), }      ", b"(99999999999, 4),}"), "cut off"),
    ],
)
def test_damaged_files(impasto, tmp_path, damage, message):
    file = tmp_path / "x.npy"
    np.save(file, COUNTING.astype(np.float32))
    file.write_bytes(damage(file.read_bytes()))
    assert message in impasto.refuses("eval", echo("f4", tmp_path), f"x={file}", "--out", tmp_path / "out")
