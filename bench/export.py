"""Exports image classifiers with PyTorch's ONNX exporter: `python3 -m bench.export FOLDER`.

The weights are downloaded from Hugging Face. With `--random` they are not, and are PyTorch's initial ones.
"""

import argparse
from pathlib import Path

import torch
import transformers

# By name: the published model, its configuration's class, and where that differs from the class's defaults.
MODELS: dict[str, tuple[str | None, str, dict[str, object]]] = {
    "dinov2_small": (
        "facebook/dinov2-small",
        "Dinov2Config",
        {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518},
    ),
    "resnet50": ("microsoft/resnet-50", "ResNetConfig", {}),
    "swin_tiny": (None, "SwinConfig", {"attn_implementation": "eager"}),
}
SIDE = 224


class Features(torch.nn.Module):  # type: ignore[misc]
    """Gives a model's last feature map alone."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return self.model(input).last_hidden_state


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--random", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name, (source, kind, changes) in MODELS.items():
        torch.manual_seed(0)
        if source and not arguments.random:
            model = transformers.AutoModel.from_pretrained(source)
        else:
            model = transformers.AutoModel.from_config(getattr(transformers, kind)(**changes))
        example = (torch.zeros(1, 3, SIDE, SIDE),)
        torch.onnx.export(Features(model).eval(), example, arguments.folder / f"{name}.onnx", verbose=False)


if __name__ == "__main__":
    main()
