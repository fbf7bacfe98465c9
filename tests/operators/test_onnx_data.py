"""ONNX's own test cases. Each must pass, or be rejected for what docs/operators.md does not list."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto
from onnx_cases import all_cases, element_type, with_tensor_ports

from small_models import onnx_runtime, save

CASES = sorted(all_cases(), key=lambda case: case.name)

PAGE = (Path(__file__).parents[2] / "docs/operators.md").read_text(encoding="utf-8")
ROWS = dict(re.findall(r"^\| `(\w+)` \| \d+ \| (.*) \|$", PAGE, re.MULTILINE))
FOREIGN = {
    *("Affine", "Crop", "DynamicSlice", "ImageScaler", "ParametricSoftplus", "Scale", "ScaledTanh"),
    *("MemcpyFromHost", "MemcpyToHost", "SimplifiedLayerNormalization"),
}
OPERATORS = {"Constant", *ROWS} - FOREIGN
TYPES = {
    *(TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE, TensorProto.BOOL),
    *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
    *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
}


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from nodes_of(attribute.g)


def reasons_to_refuse(model):
    """Returns the strings that the error message must contain."""
    reasons = set()
    for node in nodes_of(model.graph):
        if node.op_type not in OPERATORS:
            reasons.add(node.op_type)
        elif node.op_type == "Scan" and model.opset_import[0].version == 8:
            reasons.add("Scan of opset 8")
    for port in [*model.graph.input, *model.graph.output]:
        if (code := element_type(port.type)) not in TYPES:
            name = TensorProto.DataType.Name(code).lower()
            reasons.add(f"element type {name}" if port.type.HasField("tensor_type") else "not tensors")
    return reasons


def drops_at_random(case):
    """Dropout is always off, so these cases have other results."""
    return case.name.startswith("test_training_dropout") and "zero_ratio" not in case.name


def draws_at_random(case):
    return case.name.startswith("test_bernoulli")


def counts_overhang(case):
    """This case alone divides by the taps that `ceil_mode` puts past the padding. ONNX Runtime does not."""
    return case.name == "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"


def assert_matches(output, expected, case):
    if expected.dtype.name == "bfloat16":  # Impasto computes and returns it as float32, which is more exact.
        np.testing.assert_allclose(output, expected.astype(np.float32), rtol=2**-6, atol=1e-3, strict=True)
    elif expected.dtype.kind == "f":
        atol = 1e-3 if expected.itemsize == 2 else 2e-6
        if case.name.startswith("test_dft"):  # Each result sums all inputs, and shares their rounding errors.
            atol = 2e-7 * np.abs(expected).max()
        np.testing.assert_allclose(output, expected, rtol=1e-3, atol=atol, strict=True)
    else:
        np.testing.assert_array_equal(output, expected, strict=True)


def test_the_page_lists_only_operators_of_onnx():
    assert [name for name in OPERATORS if not onnx.defs.has(name)] == []
    assert len(OPERATORS) == 175


def test_the_page_has_every_attribute_up_to_the_newest_opset():
    assert f"from opset 7 to {onnx.defs.onnx_opset_version()}," in PAGE
    missing = {
        (name, attribute)
        for name in ROWS.keys() - FOREIGN
        for opset in range(9, onnx.defs.onnx_opset_version() + 1)
        if onnx.defs.has(name, opset)
        for attribute in onnx.defs.get_schema(name, opset).attributes
        if not re.search(rf"\b{attribute}\b", ROWS[name])
    }
    assert missing == set()


def test_no_supported_node_case_is_left_out():
    cases = [case for case in CASES if case.is_node_test and not reasons_to_refuse(case.model)]
    assert (
        len([case for case in cases if not re.match("test_(bernoulli|training_dropout)", case.name)]) == 1669
    )


def as_parameter(case):
    """A software device compiles slowly, above all an expanded case, which has dozens of nodes."""
    sample = pytest.mark.software_vulkan(stride=8 if "_expanded" in case.name else 2)
    return pytest.param(case, id=case.name.removeprefix("test_"), marks=sample)


@pytest.mark.parametrize("case", [as_parameter(case) for case in CASES])
def test_case(case, impasto, engine, tmp_path):
    if reasons := reasons_to_refuse(case.model):
        message = impasto.refuses("eval", save(case.model, tmp_path), "--out", tmp_path)
        assert [reason for reason in reasons if reason not in message] == [], message
        return

    model, inputs, expected = with_tensor_ports(case)
    if drops_at_random(case):
        expected = [case.inputs[0], np.ones(case.inputs[0].shape, bool)][: len(expected)]
    if counts_overhang(case):
        expected = onnx_runtime(model, **inputs)
    outputs = impasto.eval(save(model, tmp_path), inputs, *engine)
    if draws_at_random(case):
        assert set(outputs[0]) == {0, 1}
        outputs, expected = ([np.zeros_like(arrays[0])] for arrays in (outputs, expected))
    for output, wanted in zip(outputs, expected, strict=True):
        assert_matches(output, wanted, case)
