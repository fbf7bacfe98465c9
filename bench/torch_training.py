"""The recipes' training steps in eager PyTorch, from the networks and settings that `time_training` gives."""

from pathlib import Path
from typing import Any

import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional


def instance_norm(x: torch.Tensor, scale: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """Computes an instance norm, and gives a 1x1 map exact zero gradients for its input and scale.

    A single pixel equals its own mean, so those would be rounding errors, which Adam scales up to full steps.
    """
    if x.shape[2:] == (1, 1):
        return x * (0 * scale)[:, None, None] + bias[:, None, None]
    return torch.group_norm(x, x.shape[1], scale, bias, 1e-5)


PLAIN_CALLS: dict[str, Any] = {
    "Add": torch.add,
    "AveragePool": lambda x: functional.avg_pool2d(x, 2),
    "Concat": lambda *parts: torch.cat(parts, 1),
    "DepthToSpace": lambda x: torch.pixel_shuffle(x, 2),
    "Div": torch.div,
    "Flatten": lambda x: x.flatten(1),
    "Gemm": lambda x, weights, bias: torch.addmm(bias, x, weights),
    "Identity": lambda x: x,
    "InstanceNormalization": instance_norm,
    "LeakyRelu": lambda x: functional.leaky_relu(x, 0.2),
    "MaxPool": lambda x: functional.max_pool2d(x, 2),
    "Pad": lambda x, _: functional.pad(x, (1, 1, 1, 1), "reflect"),
    "PRelu": lambda x, slopes: torch.prelu(x, slopes.flatten()),
    "Relu": torch.relu,
    "Resize": lambda x, _: functional.interpolate(x, scale_factor=2, mode="bilinear"),
    "Softmax": lambda x: x,  # The loss takes logits.
    "Sub": torch.sub,
    "Tanh": torch.tanh,
}


def call_for(node: onnx.NodeProto) -> Any:
    if node.op_type in PLAIN_CALLS:
        return PLAIN_CALLS[node.op_type]
    settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    convolve = torch.conv2d if node.op_type == "Conv" else torch.conv_transpose2d
    stride, padding = settings["strides"][0], settings["pads"][0]
    return lambda x, weights, bias=None: convolve(x, weights, bias, stride, padding)


def to_device(array: Any, device: str, layout: torch.memory_format) -> torch.Tensor:
    tensor = torch.tensor(array, device=device)
    return tensor.contiguous(memory_format=layout) if tensor.dim() == 4 else tensor


class Network:
    def __init__(self, file: Path, learned: list[str], device: str, layout: torch.memory_format) -> None:
        graph = onnx.load(file).graph
        self.constants = {
            weight.name: to_device(numpy_helper.to_array(weight), device, layout).requires_grad_(
                weight.name in learned
            )
            for weight in graph.initializer
        }
        self.weights = [self.constants[name] for name in learned]
        self.calls = [
            (call_for(node), [name for name in node.input if name], node.output[0]) for node in graph.node
        ]

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        values = {**self.constants, "input": x}
        for call, inputs, output in self.calls:
            values[output] = call(*(values[name] for name in inputs))
        return values["output"]


class TorchTrainer:
    def __init__(
        self, folder: Path, settings: dict[str, Any], device: str, precision: str, layout: torch.memory_format
    ) -> None:
        names = settings["weights"]
        critics = [name.removeprefix("critic:") for name in names if name.startswith("critic:")]
        self.model = Network(
            folder / "start.onnx", [name for name in names if ":" not in name], device, layout
        )
        self.critic = Network(folder / "critic.onnx", critics, device, layout) if critics else None
        critic = self.critic.constants if self.critic else {}
        self.weights = [
            critic[name.removeprefix("critic:")] if ":" in name else self.model.constants[name]
            for name in names
        ]
        self.optimizer = torch.optim.Adam(self.weights, settings["rate"], settings["betas"], fused=True)
        self.loss_weight = settings["loss_weight"]
        self.autocast = torch.autocast(device, torch.float16, enabled=precision == "fp16")
        self.scaler = torch.amp.GradScaler(device, 4096, enabled=precision == "fp16")

    def step(self, x: torch.Tensor, target: torch.Tensor) -> list[torch.Tensor]:
        self.optimizer.zero_grad()
        with self.autocast:
            output = self.model(x)
            losses = [
                (functional.l1_loss if target.is_floating_point() else functional.cross_entropy)(
                    output, target
                )
            ]
            if self.critic:
                fake, real = (self.critic(torch.cat([x, picture], 1)) for picture in (output, target))
                losses.append(functional.softplus(-fake).mean())
                losses.append(functional.softplus(-real).mean() + functional.softplus(fake).mean())
        if self.critic:
            total = losses[0] * self.loss_weight + losses[1]
            self.scaler.scale(total).backward(inputs=self.model.weights, retain_graph=True)
            self.scaler.scale(losses[2]).backward(inputs=self.critic.weights)
        else:
            self.scaler.scale(losses[0]).backward()
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return losses
