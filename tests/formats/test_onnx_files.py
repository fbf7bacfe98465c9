"""Loads ONNX files in every form, both valid and corrupt."""

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from onnx import TensorProto, helper, numpy_helper

from small_models import model, planar, save

RANDOM = np.random.default_rng(0)
X = RANDOM.random((1, 3, 4, 5), np.float32)
FIRST = RANDOM.random((200, 3, 1, 1)).astype(np.float16).astype(np.float32)
SECOND = RANDOM.random((3, 200, 1, 1)).astype(np.float16).astype(np.float32)
EXPECTED = np.einsum("om,mi,nihw->nohw", SECOND[..., 0, 0], FIRST[..., 0, 0], X)


def two_layers():
    return planar("hidden = Conv(x, first) y = Conv(hidden, second)", first=FIRST, second=SECOND)


@pytest.fixture
def check(impasto):
    return lambda file: assert_allclose(
        impasto.eval(file, {"x": X}, "--device", "cpu")[0], EXPECTED, rtol=1e-5
    )


@pytest.fixture
def refusal(impasto, tmp_path):
    """Returns the error message with which a model, or a file, fails to run on X."""

    def message(net):
        file = save(net, tmp_path) if isinstance(net, onnx.ModelProto) else net
        np.save(tmp_path / "x.npy", X)
        text = impasto.refuses(
            "eval", file, f"x={tmp_path}/x.npy", "--out", tmp_path / "out", "--device", "cpu"
        )
        assert not (tmp_path / "out").exists()
        return text

    return message


def write(folder, contents):
    (folder / "model.onnx").write_bytes(contents)
    return folder / "model.onnx"


# The ways of storing weights.


@pytest.mark.parametrize("shift", range(4))
def test_raw_weights_at_any_alignment(check, tmp_path, shift):
    net = two_layers()
    net.producer_name = "p" * (shift + 1)
    check(save(net, tmp_path))


def test_weights_in_typed_fields(check, tmp_path):
    net = two_layers()
    for tensor, values in zip(net.graph.initializer, (FIRST, SECOND), strict=True):
        tensor.CopyFrom(helper.make_tensor(tensor.name, TensorProto.FLOAT, values.shape, values.ravel()))
    check(save(net, tmp_path))


def test_weights_in_constant_nodes_that_follow_their_readers(check, tmp_path):
    net = two_layers()
    net.graph.node.extend(helper.make_node("Constant", [], [t.name], value=t) for t in net.graph.initializer)
    del net.graph.initializer[:]
    check(save(net, tmp_path))


def test_weights_listed_as_inputs_and_nodes_out_of_order(check, tmp_path):
    net = two_layers()
    net.graph.input.append(helper.make_tensor_value_info("first", TensorProto.FLOAT, FIRST.shape))
    net.graph.node.reverse()
    check(save(net, tmp_path))


def test_half_precision_file_is_computed_in_float32(impasto, tmp_path):
    net = two_layers()
    for tensor in net.graph.initializer:
        tensor.CopyFrom(
            numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float16), tensor.name)
        )
    for value in (net.graph.input[0], net.graph.output[0]):
        value.type.tensor_type.elem_type = TensorProto.FLOAT16
    (y,) = impasto.eval(save(net, tmp_path), {"x": X.astype(np.float16)}, "--device", "cpu")
    assert_allclose(y, EXPECTED.astype(np.float16), rtol=2e-3, strict=True)


# External data files.


def with_side_file(folder, **entries):
    """Saves both tensors in weights.bin, at odd offsets. `entries` override their external data fields."""
    folder.mkdir(exist_ok=True)
    net, contents = two_layers(), b""
    for tensor in net.graph.initializer:
        contents += b"gap"
        stated = {
            "location": "weights.bin",
            "offset": len(contents),
            "length": len(tensor.raw_data),
        } | entries
        contents += tensor.raw_data
        tensor.ClearField("raw_data")
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in stated.items():
            tensor.external_data.add(key=key, value=str(value))
    (folder / "weights.bin").write_bytes(contents)
    return write(folder, net.SerializeToString())


def test_side_file_is_found_beside_the_model(check, tmp_path):
    check(with_side_file(tmp_path))


def test_model_and_side_file_may_both_be_links_into_one_store(check, tmp_path):
    with_side_file(tmp_path / "store")
    (tmp_path / "links").mkdir()
    for name in ("model.onnx", "weights.bin"):
        (tmp_path / "links" / name).symlink_to(tmp_path / "store" / name)
    check(tmp_path / "links/model.onnx")


def test_missing_side_file(refusal, tmp_path):
    file = with_side_file(tmp_path)
    (tmp_path / "weights.bin").unlink()
    assert '"weights.bin" is missing' in refusal(file)


def test_cut_off_side_file(refusal, tmp_path):
    file = with_side_file(tmp_path)
    side = tmp_path / "weights.bin"
    side.write_bytes(side.read_bytes()[:-1])
    assert "weights.bin is cut off" in refusal(file)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_side_file_outside_the_folder(refusal, tmp_path, way):
    with_side_file(tmp_path)
    outside = tmp_path / "weights.bin"
    location = {"relative": "../weights.bin", "absolute": outside, "link": "link.bin"}[way]
    file = with_side_file(tmp_path / "inner", location=location)
    (tmp_path / "inner/link.bin").symlink_to(outside)
    assert "outside the model's folder" in refusal(file)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"offset": -1}, "not a number of bytes"),
        ({"offset": 2**64 - 1}, "is cut off"),
        ({"length": 8}, "it has 8 bytes"),
        ({"location": ""}, "is missing"),
    ],
)
def test_mistaken_side_file_entries(refusal, tmp_path, entries, message):
    assert message in refusal(with_side_file(tmp_path, **entries))


# Files that are not models.


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "it is empty"),
        (b"<!DOCTYPE html><html>Not found</html>", "not an ONNX file"),
        (b"\x89PNG\r\n\x1a\n" + bytes(50), "not an ONNX file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=["empty", "page", "picture", "pointer"],
)
def test_other_files(refusal, tmp_path, contents, message):
    assert message in refusal(write(tmp_path, contents))


def test_a_model_cut_off_anywhere(refusal, tmp_path):
    contents = two_layers().SerializeToString()
    for length in [*range(1, 40), *range(40, len(contents), 197), *range(len(contents) - 8, len(contents))]:
        assert "cut off" in refusal(write(tmp_path, contents[:length])), length


def test_damaged_models_never_crash(impasto, tmp_path):
    body = """
        padded = Pad<mode = "reflect">(x, pads)
        a = Conv<strides = [2, 2], dilations = [1, 1], group = 1>(padded, w)
        b = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(a, w)
        c = MaxPool<kernel_shape = [2, 2]>(b)
        d = Concat<axis = 1>(c, c)
        e = Slice(d, starts, ends)
        f = Transpose<perm = [0, 1, 3, 2]>(e)
        y = Gather<axis = 2>(f, starts)
    """
    net = planar(body, pads=[0, 0, 1, 1] * 2, w=np.ones((3, 3, 2, 2)), starts=[0, 1], ends=[1, 4])
    contents = np.frombuffer(net.SerializeToString(), np.uint8)
    np.save(tmp_path / "x.npy", X)
    random = np.random.default_rng(1)
    for _ in range(200):
        damaged = contents.copy()
        damaged[random.integers(len(damaged))] ^= 1 << random.integers(8)
        file = write(tmp_path, damaged.tobytes())
        result = impasto.attempt(
            "eval", file, f"x={tmp_path}/x.npy", "--out", tmp_path / "out", "--device", "cpu"
        )
        assert (result.returncode, result.stderr.count("\n")) in [(0, 0), (1, 1)], result


# Graphs that are invalid, or that exceed a limit.


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Relu(z)", 'reads "z", which nothing gives'),
        ("z = Relu(x)", 'nothing gives the output "y"'),
        ("y = Relu(x) y = Neg(x)", "defined twice"),
        ("y = Add(x, z) z = Relu(y)", "cycle"),
        ("y = Conv(x, wide)", "takes 200 channels"),
        ("y = Conv(x)", "input 2 is missing"),
        ("y = Conv<strides = [0, 1]>(x, w)", "strides has 0"),
        ("y = Conv<strides = 2>(x, w)", "not a list of integers"),
        ("y = Conv<kernel_shape = [3, 3]>(x, w)", "kernel_shape"),
        ("y = Conv<pads = [0, 0, 0, 4000000000]>(x, w)", "pads has 4000000000"),
        ("y = Concat<axis = 9>(x, x)", "no axis 9"),
        ("y = Add(x, wide)", "do not match"),
        ("y = Add(x, huge)", "different types"),
        ("y = Reshape(x, nine_axes)", "the limit is 8"),
        ("y = Tile(x, huge)", "too large"),
        ("y = Resize(x, , , huge)", "too large"),
        ("y = ConstantOfShape(huge)", "too large"),
        ("y = Expand(x, terabytes)", "a layer has 600000000000 values"),
        ("y = Gather(x, huge)", "outside an axis"),
        ("r = Range(zero, billions, one) y = Cast<to = 1>(r)", "the limit is 1024 MB"),
    ],
)
def test_mistaken_graphs(refusal, body, message):
    weights = {"w": FIRST, "wide": SECOND, "huge": [1, 3, 2**40, 2**40], "nine_axes": [1] * 8 + [-1]}
    assert message in refusal(
        planar(body, terabytes=[10**10, 1, 1, 1], zero=0, one=1, billions=4 * 10**9, **weights)
    )


@pytest.mark.parametrize(
    ("dims", "message"), [([2**40, 2**40], "too large"), ([-1], "negative"), ([2**30], "it has 2400 bytes")]
)
def test_tensors_that_misstate_their_size(refusal, dims, message):
    net = two_layers()
    net.graph.initializer[0].dims[:] = dims
    assert message in refusal(net)


def field(number, payload):
    """Encodes a length-delimited protobuf field. ONNX's own writer rejects deep nesting."""
    length, digits = len(payload), []
    while length > 127:
        digits.append(length & 127 | 128)
        length >>= 7
    return bytes([number << 3 | 2, *digits, length]) + payload


def test_graphs_nested_thousands_deep(refusal, tmp_path):
    graph = b""
    for _ in range(5000):
        graph = field(1, field(4, b"If") + field(5, field(1, b"then_branch") + field(6, graph)))
    contents = two_layers().SerializeToString() + field(7, graph)
    assert "nested more than 32 deep" in refusal(write(tmp_path, contents))


def test_a_chain_of_many_nodes_runs(impasto, tmp_path):
    count = 20000
    body = " ".join(f"v{i + 1} = Neg(v{i})" for i in range(count))
    net = planar(f"v0 = Identity(x) {body} y = Identity(v{count})")
    assert_allclose(impasto.eval(save(net, tmp_path), {"x": X}, "--device", "cpu")[0], X)


# Unsupported features.


def test_everything_unsupported_is_listed_at_once(impasto, refusal, tmp_path):
    body = """
        a = LSTM(x, x, x)
        b = com.example.Sharpen(a)
        c = Relu<gain = 2.0>(b)
        d = Resize<mode = "lanczos">(c, , x)
        e = Cast<to = 17>(d)
        f, more = Neg(e)
        y = If(f) <
            then_branch = t () => (float g) { g = Det(x) },
            else_branch = e () => (float h) { h = LSTM(x) }>
    """
    net = planar(body)
    missing = [
        *("LSTM", "com.example.Sharpen", "Relu with the attribute gain", 'Resize with mode "lanczos"'),
        *("element type float8e4m3fn", "Neg with 2 outputs", "Det"),
    ]
    result = impasto.attempt("info", save(net, tmp_path))
    for text in (refusal(net), result.stdout + result.stderr):
        assert [what for what in missing if what not in text] == []


@pytest.mark.parametrize(
    ("opset", "body", "message"),
    [
        (99, "y = Relu<leak = 0.5>(x)", "Relu with the attribute leak"),
        (6, "y = PRelu(x, x)", "PRelu of opset 6"),
        (6, "y = Add<broadcast = 1, axis = 1>(x, x)", "Add with the attribute axis"),
        (13, "y = ReduceSum<axes = [1]>(x)", "ReduceSum with the attribute axes"),
    ],
)
def test_forms_of_other_opsets(refusal, opset, body, message):
    assert message in refusal(model("(float[n, c, h, w] x) => (float[a, b, c, d] y)", body, opset))
