"""ONNX's own test cases. Each must give its result, or be refused for what docs/operators.md leaves out."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, numpy_helper

DATA = Path(onnx.__file__).parent / "backend/test/data"
CASES = sorted(
    folder
    for suite in ("node", "pytorch-converted", "pytorch-operator", "simple")
    for folder in (DATA / suite).iterdir()
    if (folder / "model.onnx").is_file()
)

PAGE = (Path(__file__).parents[2] / "docs/operators.md").read_text(encoding="utf-8")
OPERATORS = {"Constant", *re.findall(r"^\| `(\w+)`", PAGE, re.MULTILINE)}
TYPES = {
    *(TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.BOOL),
    *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
    *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
}
OLDEST_FULL_OPSET = 7


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from nodes_of(attribute.g)


def reasons_to_refuse(model):
    """Texts that the refusal must hold."""
    reasons = set()
    for node in nodes_of(model.graph):
        if node.op_type not in OPERATORS:
            reasons.add(node.op_type)
    for value in [*model.graph.input, *model.graph.output]:
        if not value.type.HasField("tensor_type"):
            reasons.add("not tensors")
        elif value.type.tensor_type.elem_type not in TYPES:
            reasons.add("element type " + TensorProto.DataType.Name(value.type.tensor_type.elem_type).lower())
    return reasons


def drops_at_random(folder):
    """Dropout is always off, so these cases have other results."""
    return folder.name.startswith("test_training_dropout") and "zero_ratio" not in folder.name


def draws_at_random(folder):
    return folder.name.startswith("test_bernoulli")


def tensors(folder, kind):
    files = (folder / f"{kind}_{index}.pb" for index in range(len(list(folder.glob(f"{kind}_*.pb")))))
    return [numpy_helper.to_array(onnx.load_tensor(file)) for file in files]


def assert_matches(output, expected):
    assert (output.dtype, output.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(output, expected, rtol=1e-3, atol=1e-3 if expected.itemsize == 2 else 2e-6)
    else:
        np.testing.assert_array_equal(output, expected)


def test_the_page_lists_only_operators_of_onnx():
    assert all(onnx.defs.has(name) for name in OPERATORS)
    assert len(OPERATORS) == 141


def test_no_supported_node_case_is_left_out():
    cases = [folder for folder in CASES if folder.parent.name == "node"]
    cases = [folder for folder in cases if not reasons_to_refuse(onnx.load(folder / "model.onnx"))]
    assert (
        len([case for case in cases if not re.match("test_(bernoulli|training_dropout)", case.name)]) == 1115
    )


@pytest.mark.parametrize("folder", CASES, ids=lambda folder: folder.name.removeprefix("test_"))
def test_case(folder, impasto, engine, tmp_path):
    file = folder / "model.onnx"
    model = onnx.load(file)
    if reasons := reasons_to_refuse(model):
        message = impasto.refuses("eval", file, "--out", tmp_path)
        assert [reason for reason in reasons if reason not in message] == [], message
        return
    if folder.parent.name != "node" and model.opset_import[0].version < OLDEST_FULL_OPSET:
        message = impasto.attempt("eval", file, "--out", tmp_path).stderr
        if re.search(r"does not support: \w+ (of opset|with the attribute)", message):
            pytest.skip("an operator has changed since this old opset")

    constants = {tensor.name for tensor in model.graph.initializer}
    names = [value.name for value in model.graph.input if value.name not in constants]
    for data in folder.glob("test_data_set_*"):
        inputs, expected = tensors(data, "input"), tensors(data, "output")
        if drops_at_random(folder):
            expected = [inputs[0], np.ones(inputs[0].shape, bool)][: len(expected)]
        outputs = impasto.eval(file, dict(zip(names, inputs, strict=True)), *engine)
        if draws_at_random(folder):
            assert set(outputs[0]) == {0, 1}
            outputs, expected = ([np.zeros_like(arrays[0])] for arrays in (outputs, expected))
        for output, wanted in zip(outputs, expected, strict=True):
            assert_matches(output, wanted)
