"""Converts a reference network's ONNX graph to a PyTorch module, so that PyTorch can be benchmarked."""

from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

# Operators whose attributes are the same in all the reference networks.
FIXED_CALLS = {
    "Relu": (torch.relu, ()),
    "Tanh": (torch.tanh, ()),
    "LeakyRelu": (functional.leaky_relu, (0.2,)),
    "MaxPool": (functional.max_pool2d, (2,)),
    "Resize": (functional.interpolate, (None, 2.0)),
    "DepthToSpace": (torch.pixel_shuffle, (2,)),
}


def native_norm(x: torch.Tensor, scale: torch.Tensor, offset: torch.Tensor) -> torch.Tensor:
    return functional.instance_norm(x, weight=scale, bias=offset)


def decomposed_norm(x: torch.Tensor, scale: torch.Tensor, offset: torch.Tensor) -> torch.Tensor:
    """Computes an instance norm in the form that torch.compile fuses and keeps channels last."""
    var, mean = torch.var_mean(x.float(), (2, 3), correction=0, keepdim=True)
    return ((x - mean) * torch.rsqrt(var + 1e-5) * scale[:, None, None] + offset[:, None, None]).to(x.dtype)


def load(file: Path, device: str, dtype: torch.dtype, for_compiler: bool) -> torch.fx.GraphModule:
    graph = onnx.load(file).graph
    arrays = {weight.name: numpy_helper.to_array(weight) for weight in graph.initializer}
    fx = torch.fx.Graph()
    root = torch.nn.Module()
    values = {"input": fx.placeholder("input")}

    def value(name: str) -> torch.fx.Node:
        if name not in values:
            tensor = torch.tensor(arrays[name]).to(device, dtype)
            is_conv_weight = tensor.dim() == 4
            root.register_buffer(
                name, tensor.contiguous(memory_format=torch.channels_last) if is_conv_weight else tensor
            )
            values[name] = fx.get_attr(name)
        return values[name]

    def call(node: onnx.NodeProto) -> tuple[Any, tuple[Any, ...]]:
        attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
        match node.op_type:
            case "Conv" | "ConvTranspose":
                convolve = torch.conv2d if node.op_type == "Conv" else torch.conv_transpose2d
                return convolve, (
                    *map(value, node.input),
                    tuple(attributes["strides"]),
                    attributes["pads"][0],
                )
            case "InstanceNormalization":
                return decomposed_norm if for_compiler else native_norm, tuple(map(value, node.input))
            case "Pad":
                return functional.pad, (value(node.input[0]), (int(arrays[node.input[1]][2]),) * 4, "reflect")
            case "PRelu":
                arrays[node.input[1]] = arrays[node.input[1]].reshape(-1)
                return torch.prelu, tuple(map(value, node.input))
            case "Add" | "Sub" | "Mul":
                return getattr(torch, node.op_type.lower()), tuple(map(value, node.input))
            case "Concat":
                return torch.cat, (list(map(value, node.input)), 1)
        function, arguments = FIXED_CALLS[node.op_type]
        return function, (value(node.input[0]), *arguments)

    for node in graph.node:
        values[node.output[0]] = fx.call_function(*call(node))
    fx.output(values["output"])
    return torch.fx.GraphModule(root, fx).eval()
