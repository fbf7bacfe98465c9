"""The four reference networks. `python3 -m bench.networks FOLDER` writes them as ONNX files.

The architectures are the standard ones of their fields and the weights are seeded random numbers, so the
files measure speed and agreement between engines, not picture quality. Each takes `input`, float32
[1, 3, height, width] in 0..1.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper


class GraphBuilder:
    """A graph under construction. Each method adds to it, and returns the name of the new value."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.rng = np.random.default_rng(0)

    def const(self, value: ArrayLike, dtype: DTypeLike = np.float32) -> str:
        name = f"w{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def normal(self, shape: int | tuple[int, ...], std: float, mean: float = 0.0) -> str:
        return self.const(self.rng.standard_normal(shape, np.float32) * std + mean)

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind.lower()}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def conv(
        self, x: str, cin: int, cout: int, k: int, stride: int = 1, pad: int = 0, gain: float = 2.0
    ) -> str:
        w = self.normal((cout, cin, k, k), (gain / (cin * k * k)) ** 0.5)
        return self.op(
            "Conv", x, w, self.normal(cout, 0.02), kernel_shape=[k, k], strides=[stride] * 2, pads=[pad] * 4
        )

    def deconv(self, x: str, cin: int, cout: int) -> str:
        w = self.normal((cin, cout, 4, 4), (2 / (cin * 4)) ** 0.5)
        return self.op(
            "ConvTranspose", x, w, self.normal(cout, 0.02), kernel_shape=[4, 4], strides=[2, 2], pads=[1] * 4
        )

    def norm(self, x: str, channels: int) -> str:
        scale, offset = self.normal(channels, 0.05, 1.0), self.normal(channels, 0.05)
        return self.op("InstanceNormalization", x, scale, offset, epsilon=1e-5)

    def upsample(self, x: str) -> str:
        scales = self.const([1, 1, 2, 2])
        return self.op(
            "Resize",
            x,
            "",
            scales,
            mode="nearest",
            nearest_mode="floor",
            coordinate_transformation_mode="asymmetric",
        )

    def model(self, name: str, size: tuple[int | str, int | str]) -> onnx.ModelProto:
        self.nodes[-1].output[0] = "output"
        source = helper.make_tensor_value_info("input", TensorProto.FLOAT, [1, 3, *size])
        result = helper.make_tensor_value_info("output", TensorProto.FLOAT, [1, 3, "out_height", "out_width"])
        graph = helper.make_graph(self.nodes, name, [source], [result], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def pix2pix(n: GraphBuilder) -> None:
    """The 8-level U-Net generator of Isola et al., 54 M weights, 256 x 256."""
    widths = [64, 128, 256, 512, 512, 512, 512, 512]
    x = n.op("Sub", n.op("Mul", "input", n.const(2.0)), n.const(1.0))
    skips = [n.conv(x, 3, 64, 4, 2, 1)]
    for level in range(1, 8):
        x = n.conv(n.op("LeakyRelu", skips[-1], alpha=0.2), widths[level - 1], widths[level], 4, 2, 1)
        skips.append(n.norm(x, widths[level]) if level < 7 else x)
    x, channels = skips.pop(), 512
    for width in reversed(widths[:-1]):
        x = n.norm(n.deconv(n.op("Relu", x), channels, width), width)
        x, channels = n.op("Concat", x, skips.pop(), axis=1), 2 * width
    x = n.op("Tanh", n.deconv(n.op("Relu", x), channels, 3))
    n.op("Add", n.op("Mul", x, n.const(0.5)), n.const(0.5))


def style(n: GraphBuilder) -> None:
    """The style-transfer network of Johnson et al.: reflect padding, instance norm, 5 residual blocks."""

    def conv(x: str, cin: int, cout: int, k: int, stride: int = 1) -> str:
        pads = n.const([0, 0, k // 2, k // 2] * 2, np.int64)
        return n.conv(n.op("Pad", x, pads, mode="reflect"), cin, cout, k, stride)

    def block(x: str, cin: int, cout: int, k: int, stride: int = 1) -> str:
        return n.op("Relu", n.norm(conv(x, cin, cout, k, stride), cout))

    x = block(block(block("input", 3, 32, 9), 32, 64, 3, 2), 64, 128, 3, 2)
    for _ in range(5):
        x = n.op("Add", n.norm(conv(block(x, 128, 128, 3), 128, 128, 3), 128), x)
    x = block(n.upsample(block(n.upsample(x), 128, 64, 3)), 64, 32, 3)
    conv(x, 32, 3, 9)


def upscale(n: GraphBuilder) -> None:
    """A compact Real-ESRGAN: 16 inner 3 x 3 convolutions of 64 channels, PReLU, pixel shuffle, 2x."""
    x, channels = "input", 3
    for _ in range(17):
        x = n.op("PRelu", n.conv(x, channels, 64, 3, 1, 1, gain=1.9), n.normal((64, 1, 1), 0.05, 0.2))
        channels = 64
    x = n.op("DepthToSpace", n.conv(x, 64, 12, 3, 1, 1, gain=0.5), blocksize=2, mode="CRD")
    n.op("Add", x, n.upsample("input"))


def denoise(n: GraphBuilder) -> None:
    """A 3 x 3 U-Net with pooling, of the size that render denoisers use. Sides are multiples of 16."""

    def conv(x: str, cin: int, cout: int) -> str:
        return n.op("Relu", n.conv(x, cin, cout, 3, 1, 1))

    skips = [("input", 3)]
    x, channels = conv("input", 3, 32), 32
    for width in (32, 48, 64, 80):
        x, channels = n.op("MaxPool", conv(x, channels, width), kernel_shape=[2, 2], strides=[2, 2]), width
        skips.append((x, width))
    skips.pop()
    x, channels = conv(conv(x, 80, 96), 96, 96), 96
    for first, second in ((112, 112), (96, 96), (64, 64), (64, 32)):
        skip, skip_channels = skips.pop()
        x = n.op("Concat", n.upsample(x), skip, axis=1)
        x, channels = conv(conv(x, channels + skip_channels, first), first, second), second
    n.conv(x, 32, 3, 3, 1, 1)


@dataclass(frozen=True)
class Network:
    build: Callable[[GraphBuilder], None]
    cpu_size: tuple[int, int]  # The width and height at which the network is timed.
    gpu_size: tuple[int, int]
    declared_size: tuple[int | str, int | str] = ("height", "width")

    def write(self, folder: Path) -> Path:
        net = GraphBuilder()
        self.build(net)
        folder.mkdir(parents=True, exist_ok=True)
        file = folder / f"{self.build.__name__}.onnx"
        onnx.save(net.model(self.build.__name__, self.declared_size), file)
        return file


NETWORKS = {
    "pix2pix": Network(pix2pix, (256, 256), (256, 256), declared_size=(256, 256)),
    "style": Network(style, (640, 360), (1920, 1080)),
    "upscale": Network(upscale, (480, 270), (1920, 1080)),
    "denoise": Network(denoise, (640, 368), (1920, 1088)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description="Writes the reference networks as ONNX files.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for network in NETWORKS.values():
        print(network.write(folder))


if __name__ == "__main__":
    main()
