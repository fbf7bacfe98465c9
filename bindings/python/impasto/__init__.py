"""Runs image-to-image ONNX networks on the CPU or an NVIDIA GPU.

upscale = impasto.load("upscale2x")
big = upscale(frame)  # height x width x channels
"""

from impasto._model import Model, TensorInfo
from impasto._native import Error, Progress, __version__
from impasto._running import Filter, Session, load
from impasto._training import Trainer, train

__all__ = [
    "Error",
    "Filter",
    "Model",
    "Progress",
    "Session",
    "TensorInfo",
    "Trainer",
    "__version__",
    "load",
    "train",
]
