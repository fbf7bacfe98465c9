"""Exports models with PyTorch's ONNX exporter: `python3 -m bench.export FOLDER`.

Published weights are downloaded from Hugging Face. With `--random` all weights are PyTorch's initial ones.
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path

import torch
import transformers


@dataclass(frozen=True)
class Export:
    kind: str  # The model's class in `transformers`.
    published: str | None = None
    config: dict[str, object] = field(default_factory=dict)  # Overrides of the class's default configuration.
    side: int = 224

    def load(self, random: bool) -> torch.nn.Module:
        kind = getattr(transformers, self.kind)
        if self.published and not random:
            return kind.from_pretrained(self.published)
        torch.manual_seed(0)
        return kind(kind.config_class(**self.config))


MODELS = {
    "dinov2_small": Export(
        "Dinov2Model",
        "facebook/dinov2-small",
        {"hidden_size": 384, "num_attention_heads": 6, "image_size": 518},
    ),
    "resnet50": Export("ResNetModel", "microsoft/resnet-50"),
    "swin_tiny": Export("SwinModel", config={"attn_implementation": "eager"}),
    "swin2sr_light": Export(
        "Swin2SRForImageSuperResolution",
        config={"embed_dim": 60, "depths": [6] * 4, "num_heads": [6] * 4, "upsampler": "pixelshuffledirect"},
        side=128,
    ),
}


class FirstOutput(torch.nn.Module):  # type: ignore[misc]
    """Wraps a model to return only its first output: the picture or the last feature map."""

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        return self.model(input)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--random", action="store_true")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS, metavar="NAME")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for name in arguments.models:
        export = MODELS[name]
        model = FirstOutput(export.load(arguments.random)).eval()
        example = (torch.zeros(1, 3, export.side, export.side),)
        torch.onnx.export(model, example, arguments.folder / f"{name}.onnx", verbose=False)


if __name__ == "__main__":
    main()
