"""ONNX's own test cases, converted for `impasto eval`, whose inputs and outputs must be tensors."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.loader import load_model_tests


@dataclass
class Case:
    name: str
    is_node_test: bool
    model: onnx.ModelProto
    inputs: list
    outputs: list


def as_array(value):
    """Converts tensors to arrays. Sequences stay lists, and empty optionals stay None."""
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [as_array(element) for element in value]
    return None if value is None else np.asarray(value)


def stored_tensors(folder, kind):
    files = (folder / f"{kind}_{index}.pb" for index in range(len(list(folder.glob(f"{kind}_*.pb")))))
    return [as_array(onnx.load_tensor(file)) for file in files]


def all_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Some cases overflow on purpose.
        generated = load_model_tests(kind="node")
    for case in generated:
        ((inputs, outputs),) = case.data_sets
        yield Case(case.name, True, case.model, as_array(list(inputs)), as_array(list(outputs)))
    for case in load_model_tests(kind="simple"):
        folder = Path(case.model_dir)
        data = (stored_tensors(folder / "test_data_set_0", kind) for kind in ("input", "output"))
        yield Case(case.name, False, onnx.load(folder / "model.onnx"), *data)


def element_type(kind):
    """Returns the element type of a tensor, or of the tensors in a sequence or an optional."""
    field = kind.WhichOneof("value")
    inner = getattr(kind, field)
    return inner.elem_type if field == "tensor_type" else element_type(inner.elem_type)


def with_tensor_ports(case):
    """Returns the model, its inputs by name and its expected outputs.

    A model's inputs and outputs must be tensors. So nodes before the case's own build each sequence and
    optional, and nodes after them output the length and the elements of each.
    """
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph = model.graph
    constants = {tensor.name for tensor in graph.initializer}
    inputs, outputs = [port for port in graph.input if port.name not in constants], list(graph.output)
    graph.ClearField("input")
    graph.ClearField("output")
    feeds, expected = {}, []

    def add_node(op, arguments, result, **attributes):
        graph.node.append(helper.make_node(op, arguments, [result], **attributes))
        return result

    def declared(name, array):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), None)

    def feed(port, value):
        if value is None:
            add_node("Optional", [], port.name, type=port.type.optional_type.elem_type)
        elif isinstance(value, list):
            names = [feed(declared(f"{port.name}[{k}]", element), element) for k, element in enumerate(value)]
            add_node("SequenceConstruct" if names else "SequenceEmpty", names, port.name)
        else:
            graph.input.append(port if port.type.HasField("tensor_type") else declared(port.name, value))
            feeds[port.name] = value.astype(np.float32) if value.dtype.name == "bfloat16" else value
        return port.name

    def expect(name, value):
        if value is None:
            expect(add_node("OptionalHasElement", [name], f"{name} is full"), np.array(False))
        elif isinstance(value, list):
            expect(add_node("SequenceLength", [name], f"{name} length"), np.array(len(value)))
            for k, element in enumerate(value):
                position = add_node("Constant", [], f"{name} position {k}", value_int=k)
                expect(add_node("SequenceAt", [name, position], f"{name} element {k}"), element)
        else:
            graph.output.append(declared(name, value))
            expected.append(value)

    for port, value in zip(inputs, case.inputs, strict=True):
        feed(port, value)
    for port, value in zip(outputs, case.outputs, strict=True):
        expect(port.name, value)
    return model, feeds, expected
