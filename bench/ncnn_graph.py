"""Writes a reference network's ONNX graph in ncnn's format, fused as ncnn's optimiser would."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.cases import Array

# This tag precedes a convolution's weights, and gives their element type.
FLOAT32_TAG = np.zeros(1, np.float32)
BINARY_OPERATIONS = ["Add", "Sub", "Mul"]
THUMBNAIL_SCALE = 8

# Operators whose attributes are the same in all the reference networks. ncnn numbers its parameters.
FIXED_LAYERS: dict[str, tuple[str, dict[int, float]]] = {
    "Relu": ("ReLU", {}),
    "LeakyRelu": ("ReLU", {0: 0.2}),
    "Tanh": ("TanH", {}),
    "Concat": ("Concat", {0: 0}),
    "MaxPool": ("Pooling", {0: 0, 1: 2, 2: 2, 5: 1}),
    "Resize": ("Interp", {0: 1, 1: 2.0, 2: 2.0}),
    "DepthToSpace": ("PixelShuffle", {0: 2, 1: 0}),
}


@dataclass
class Layer:
    kind: str
    parameters: dict[int, float] = field(default_factory=dict)
    weights: list[Array] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def line(self) -> str:
        blobs = [len(self.inputs), len(self.outputs), *self.inputs, *self.outputs]
        parameters = [f"{number}={value}" for number, value in self.parameters.items()]
        return " ".join(map(str, [self.kind, f"to_{self.outputs[0]}", *blobs, *parameters]))


def translate(node: onnx.NodeProto, constants: list[Array]) -> Layer:
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    match node.op_type:
        case "Conv" | "ConvTranspose":
            weights, bias = constants
            window = {1: weights.shape[2], 3: attributes["strides"][0], 4: attributes["pads"][0]}
            parameters = {0: bias.size, **window, 5: 1, 6: weights.size}
            if node.op_type == "Conv":
                return Layer("Convolution", parameters, [FLOAT32_TAG, weights, bias])
            return Layer("Deconvolution", parameters, [FLOAT32_TAG, weights.swapaxes(0, 1), bias])
        case "InstanceNormalization":
            return Layer("InstanceNorm", {0: constants[0].size, 1: attributes["epsilon"], 2: 1}, constants)
        case "Pad":
            return Layer("Padding", {**dict.fromkeys(range(4), int(constants[0][2])), 4: 2})
        case "PRelu":
            return Layer("PReLU", {0: constants[0].size}, constants)
        case operation if operation in BINARY_OPERATIONS:
            scalar = {1: 1, 2: float(constants[0])} if constants else {}
            return Layer("BinaryOp", {0: BINARY_OPERATIONS.index(operation), **scalar})
    return Layer(*FIXED_LAYERS[node.op_type])


def with_splits(layers: list[Layer]) -> list[Layer]:
    """Inserts Split layers, since each blob in ncnn has only one consumer."""
    consumers = Counter(name for layer in layers for name in layer.inputs)
    copies: dict[str, list[str]] = {}
    result = []
    for layer in layers:
        layer.inputs = [copies[name].pop() if name in copies else name for name in layer.inputs]
        result.append(layer)
        name = layer.outputs[0]
        if consumers[name] > 1:
            copies[name] = [f"{name}_{index}" for index in range(consumers[name])]
            result.append(Layer("Split", inputs=[name], outputs=list(copies[name])))
    return result


def without_transfers(layers: list[Layer]) -> list[Layer]:
    """Wraps a network so that it takes a thumbnail and gives a corner, and hardly any time goes to copies."""
    enlarge = Layer("Interp", {0: 1, 1: float(THUMBNAIL_SCALE), 2: float(THUMBNAIL_SCALE)})
    enlarge.inputs, enlarge.outputs = ["thumbnail"], ["input"]
    crop = Layer("Crop", {3: 8, 4: 8, 5: 3}, inputs=["output"], outputs=["corner"])
    return [Layer("Input", outputs=["thumbnail"]), enlarge, *layers[1:], crop]


def write(model: Path, param: Path, weights: Path, transfers: bool = True) -> None:
    graph = onnx.load(model).graph
    arrays = {weight.name: numpy_helper.to_array(weight) for weight in graph.initializer}
    layers = [Layer("Input", outputs=["input"])]
    for node in graph.node:
        if (
            node.op_type == "Relu"
            and layers[-1].kind == "Convolution"
            and layers[-1].outputs == list(node.input)
        ):
            layers[-1].parameters[9] = 1
        else:
            layers.append(translate(node, [arrays[name] for name in node.input if name in arrays]))
            layers[-1].inputs = [name for name in node.input if name and name not in arrays]
        layers[-1].outputs = list(node.output)

    layers = with_splits(layers if transfers else without_transfers(layers))
    blob_count = sum(len(layer.outputs) for layer in layers)
    param.write_text(
        "\n".join(["7767517", f"{len(layers)} {blob_count}", *(layer.line() for layer in layers), ""])
    )
    weights.write_bytes(b"".join(array.tobytes() for layer in layers for array in layer.weights))
