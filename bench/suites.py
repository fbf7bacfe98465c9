"""The benchmark suites: which models, engines, device and precision each one compares."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from bench.report import Report, scaling_table, speed_table, start_table

CPU_PEERS = ("onnxruntime", "openvino", "ncnn")

# The width and height at which each architecture is timed.
ARCHITECTURE_SIZES = {
    "compact": (1280, 720),
    "depth_anything": (518, 518),
    "drunet": (1280, 720),
    "esrgan": (640, 360),
    "fbcnn": (1280, 720),
    "gfpgan": (512, 512),
    "nafnet": (1280, 720),
    "omnisr": (320, 320),
    "realcugan": (1280, 720),
    "realplksr": (640, 360),
    "rife": (1920, 1088),
    "scunet": (512, 512),
    "span": (1280, 720),
    "u2net": (320, 320),
}
TRANSFORMER_SIZES = dict.fromkeys(("dat", "hat", "swinir"), (256, 256))
# On two cores a frame of these sizes takes about a second or less. Depth Anything and GFPGAN have one size.
CPU_SIZES = {
    "compact": (320, 192),
    "dat": (64, 64),
    "depth_anything": (518, 518),
    "drunet": (256, 192),
    "esrgan": (128, 96),
    "fbcnn": (256, 192),
    "gfpgan": (512, 512),
    "hat": (64, 64),
    "nafnet": (320, 192),
    "omnisr": (128, 128),
    "realcugan": (320, 192),
    "realplksr": (128, 128),
    "rife": (640, 384),
    "scunet": (256, 192),
    "span": (320, 192),
    "swinir": (64, 64),
    "u2net": (320, 320),
}


@dataclass(frozen=True)
class Suite:
    title: str
    peers: tuple[str, ...]  # The engines that Impasto is compared with.
    device: str = "cpu"
    precision: str = "fp32"
    runs: int = 5  # The number of timed runs for each engine in each round.
    models: Literal["reference", "corpus", "exported", "architectures"] = "reference"
    # The suite's architectures, each with its width and height.
    sizes: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    avx2: bool = False
    thread_counts: tuple[int, ...] = ()  # The thread counts to sweep, in place of --threads.
    tables: tuple[Callable[[Report], str], ...] = (speed_table,)


SUITES = {
    "cpu": Suite("CPU, fp32", CPU_PEERS),
    "bf16": Suite("CPU, bf16", ("openvino", "pytorch"), precision="bf16"),
    "avx2": Suite("CPU, fp32, held to AVX2", CPU_PEERS, avx2=True),
    "windows": Suite("CPU, fp32, beside the build for Windows", ("impasto-windows",)),
    "corpus": Suite(
        "Real models, CPU, fp32", ("onnxruntime",), models="corpus", tables=(speed_table, start_table)
    ),
    "exported": Suite("Exported from PyTorch, CPU, fp32", ("onnxruntime",), models="exported"),
    "architectures": Suite(
        "Architectures that people run, CPU, fp32",
        ("onnxruntime", "openvino"),
        runs=3,
        models="architectures",
        sizes=CPU_SIZES,
    ),
    "threads": Suite(
        "CPU, fp32, by threads", ("onnxruntime",), thread_counts=(1, 2, 4, 8, 16), tables=(scaling_table,)
    ),
    "gpu": Suite("GPU, fp16", ("pytorch", "torch.compile"), "cuda", "fp16", runs=60),
    "gpu-architectures": Suite(
        "Architectures that people run, GPU, fp16",
        ("torch.compile",),
        "cuda",
        "fp16",
        runs=20,
        models="architectures",
        sizes=ARCHITECTURE_SIZES,
    ),
    "gpu-transformers": Suite(
        "Window transformers, GPU, fp16",
        ("pytorch",),
        "cuda",
        "fp16",
        runs=10,
        models="architectures",
        sizes=TRANSFORMER_SIZES,
    ),
    "gpu-corpus": Suite(
        "Real models, GPU, fp16",
        (),
        "cuda",
        "fp16",
        runs=60,
        models="corpus",
        tables=(speed_table, start_table),
    ),
    "gpu-exported": Suite("Exported from PyTorch, GPU, fp16", (), "cuda", "fp16", runs=60, models="exported"),
    "vulkan": Suite("Vulkan, fp16", ("impasto-cuda", "ncnn"), "vulkan", "fp16", runs=20),
    "vulkan-architectures": Suite(
        "Architectures that people run, Vulkan, fp16",
        ("impasto-cuda",),
        "vulkan",
        "fp16",
        runs=20,
        models="architectures",
        sizes=ARCHITECTURE_SIZES | TRANSFORMER_SIZES,
    ),
    # Each host-to-host run averages many frames, so few runs are enough.
    "gpu-host": Suite("GPU, fp16, with 8-bit frames from host to host", ("impasto-host",), "cuda", "fp16"),
}
