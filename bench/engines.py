"""Impasto and its peers behind one interface. A peer is imported only in the process that runs it."""

import json
import statistics
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bench.cases import Array, Case

Measurements = dict[str, Any]  # Every engine reports at least "median_ms".


@dataclass(frozen=True)
class Setup:
    """The settings that all engines in a comparison share."""

    program: Path
    device: str
    precision: str
    threads: int
    avx2: bool = False
    profile: bool = False  # Whether Impasto also times each step.


class Engine(ABC):
    """A model that is loaded and ready to run on one case's inputs."""

    library: ClassVar[str | None] = None  # The Python package that the engine needs.
    # The environment variables that restrict the engine to AVX2, or None if it has none.
    avx2_environment: ClassVar[dict[str, str] | None] = None
    is_peer: ClassVar = True  # Whether reports give Impasto's speed relative to this engine's.

    @abstractmethod
    def __init__(self, case: Case, setup: Setup) -> None: ...

    @abstractmethod
    def outputs(self) -> list[Array]: ...

    def run(self) -> None:
        """Runs one frame, without converting its results."""
        self.outputs()

    def time(self, runs: int) -> Measurements:
        self.run()  # Wakes the threads and fills the caches, as Impasto's own warm-up does.
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            self.run()
            times.append(1000 * (time.perf_counter() - start))
        return {"median_ms": statistics.median(times)}


class Impasto(Engine):
    avx2_environment: ClassVar = {"IMPASTO_CPU_ISA": "avx2"}
    is_peer: ClassVar = False

    def __init__(self, case: Case, setup: Setup) -> None:
        self.case = case
        self.setup = setup

    def program(self) -> list[object]:
        return [self.setup.program]

    def call(self, command: str, *arguments: object) -> str:
        setup = self.setup
        options = ["--device", setup.device, "--precision", setup.precision, "--threads", setup.threads]
        words = map(str, [*self.program(), command, self.case.model, *arguments, *options])
        result = subprocess.run(list(words), capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise RuntimeError(result.stderr.strip() or f"impasto ended with status {result.returncode}")
        return result.stdout

    def saved_inputs(self, folder: str) -> Iterator[str]:
        for index, (name, array) in enumerate(self.case.inputs.items()):
            np.save(f"{folder}/{index}.npy", array)
            yield f"{name}={folder}/{index}.npy"

    def bench_options(self, folder: str) -> list[str]:
        """Passes the case's inputs, since the program's own noise may be far out of range and overflow."""
        return [f"--set={assignment}" for assignment in self.saved_inputs(folder)]

    def outputs(self) -> list[Array]:
        with tempfile.TemporaryDirectory() as folder:
            results = Path(folder, "results")
            self.call("eval", *self.saved_inputs(folder), "--out", results)
            return [np.load(file) for file in sorted(results.iterdir(), key=lambda file: int(file.stem))]

    def time(self, runs: int) -> Measurements:
        options = ["--size", "{}x{}".format(*self.case.size), "--runs", runs]
        if self.setup.profile:
            options.append("--profile")
        with tempfile.TemporaryDirectory() as folder:
            return dict(json.loads(self.call("bench", "--json", *options, *self.bench_options(folder))))


class ImpastoHostFrames(Impasto):
    """Times Impasto on 8-bit frames from host memory to host memory, with the copies overlapped."""

    def bench_options(self, folder: str) -> list[str]:
        return ["--host"]


class ImpastoOnCuda(Impasto):
    """Times Impasto's CUDA back end, as the peer of another one on the same GPU."""

    is_peer: ClassVar = True

    def __init__(self, case: Case, setup: Setup) -> None:
        super().__init__(case, replace(setup, device="cuda"))


class ImpastoOnWindows(Impasto):
    """Times the program of the preset `windows` under Wine, which runs its kernels natively."""

    is_peer: ClassVar = True

    def program(self) -> list[object]:
        return ["wine", self.setup.program.parents[1] / "windows/impasto.exe"]


class OnnxRuntime(Engine):
    library = "onnxruntime"

    def __init__(self, case: Case, setup: Setup) -> None:
        import onnx
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = setup.threads
        options.log_severity_level = 3
        for declared in onnx.load(case.model).graph.input:  # Static shapes let it fold and plan more.
            for axis, extent in enumerate(declared.type.tensor_type.shape.dim):
                if extent.dim_param:
                    options.add_free_dimension_override_by_name(
                        extent.dim_param, case.inputs[declared.name].shape[axis]
                    )
        self.session = onnxruntime.InferenceSession(case.model, options, providers=["CPUExecutionProvider"])
        self.inputs = case.inputs

    def outputs(self) -> list[Array]:
        return list(self.session.run(None, self.inputs))


class OpenVino(Engine):
    library = "openvino"
    avx2_environment: ClassVar = {"ONEDNN_MAX_CPU_ISA": "AVX2"}

    def __init__(self, case: Case, setup: Setup) -> None:
        import openvino

        core = openvino.Core()
        model = core.read_model(case.model)
        model.reshape({name: list(array.shape) for name, array in case.inputs.items()})
        config = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": setup.threads,
            "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[setup.precision],
            "ENABLE_HYPER_THREADING": True,  # Otherwise it may use fewer threads than the others.
        }
        self.request = core.compile_model(model, "CPU", config).create_infer_request()
        self.inputs = case.inputs

    def outputs(self) -> list[Array]:
        return list(self.request.infer(self.inputs, share_inputs=True, share_outputs=True).values())


class Ncnn(Engine):
    library = "ncnn"

    def __init__(self, case: Case, setup: Setup) -> None:
        import ncnn

        from bench.ncnn_graph import THUMBNAIL_SCALE

        picture = case.inputs["input"][0]
        self.whole = self.timed = (self.load(case, setup), "input", ncnn.Mat(picture).clone(), "output")
        if setup.device == "vulkan":  # Impasto's tensors stay on the GPU, which ncnn's Python API cannot do.
            thumbnail = np.ascontiguousarray(picture[:, ::THUMBNAIL_SCALE, ::THUMBNAIL_SCALE])
            net = self.load(case, setup, transfers=False)
            self.timed = (net, "thumbnail", ncnn.Mat(thumbnail).clone(), "corner")

    @staticmethod
    def load(case: Case, setup: Setup, transfers: bool = True) -> Any:
        import ncnn

        from bench import ncnn_graph

        net = ncnn.Net()
        net.opt.num_threads = setup.threads
        net.opt.use_vulkan_compute = setup.device == "vulkan"
        net.opt.use_bf16_storage = False
        for option in ("packed", "storage", "arithmetic"):
            setattr(net.opt, f"use_fp16_{option}", setup.precision == "fp16")
        with tempfile.TemporaryDirectory() as folder:
            param, weights = Path(folder, "net.param"), Path(folder, "net.bin")
            ncnn_graph.write(case.model, param, weights, transfers)
            if net.load_param(str(param)) != 0 or net.load_model(str(weights)) != 0:
                raise RuntimeError(f"ncnn cannot load {case.name}")
        return net

    @staticmethod
    def extract(net: Any, source: str, tensor: Any, result: str) -> Any:
        with net.create_extractor() as extractor:
            extractor.input(source, tensor)
            status, output = extractor.extract(result)
        if status != 0:
            raise RuntimeError(f"ncnn failed with status {status}")
        return output

    def run(self) -> None:
        self.extract(*self.timed)

    def outputs(self) -> list[Array]:
        return [np.array(self.extract(*self.whole))[None]]


class PyTorch(Engine):
    """Eager PyTorch, channels last. On a GPU it replays a CUDA graph, with cuDNN's autotuned kernels."""

    library = "torch"
    compiled = False

    def __init__(self, case: Case, setup: Setup) -> None:
        import torch

        from bench import torch_graph

        torch.set_num_threads(setup.threads)
        torch.set_grad_enabled(False)
        torch.backends.cudnn.benchmark = True
        dtype = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}[setup.precision]
        if case.is_architecture:
            from bench.architectures import ARCHITECTURES, cache_masks, deployed

            # These modules make float32 grids and masks of their own, so autocast chooses the types.
            torch.set_autocast_enabled(setup.device, dtype != torch.float32)
            torch.set_autocast_dtype(setup.device, dtype)
            torch.set_autocast_cache_enabled(False)
            net, dtype = deployed(case.name).to(setup.device), torch.float32
            layout = ARCHITECTURES[case.name].layout
        else:
            layout = torch.channels_last
            net = torch_graph.load(case.model, setup.device, dtype, self.compiled)
        tensors = (torch.tensor(array).to(setup.device, dtype) for array in case.inputs.values())
        self.inputs = [t.contiguous(memory_format=layout) if t.ndim == 4 else t for t in tensors]
        if case.is_architecture:
            cache_masks(net, self.inputs)
        self.net = torch.compile(net, options={"freezing": True}) if self.compiled else net
        self.is_on_gpu = self.inputs[0].is_cuda
        self.graph: Any = None
        # Other engines may share the GPU while this one compiles, so cuDNN's autotuning waits for `outputs`.
        # PyTorch caches the choices of deterministic algorithms apart from the others.
        with torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True):
            self.net(*self.inputs)
        torch.cuda.empty_cache()

    def capture(self) -> Any:
        import torch

        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):
                self.net(*self.inputs)
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            self.output = self.net(*self.inputs)
        return graph

    def run(self) -> None:
        if self.graph:
            self.graph.replay()
        else:
            self.output = self.net(*self.inputs)

    def outputs(self) -> list[Array]:
        if self.is_on_gpu and self.graph is None:
            self.graph = self.capture()
        self.run()
        results = self.output if isinstance(self.output, tuple) else (self.output,)
        return [result.float().cpu().numpy() for result in results]

    def time_replay(self) -> float:
        import torch

        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        start.record()
        self.run()
        end.record()
        torch.cuda.synchronize()
        return float(start.elapsed_time(end))

    def time(self, runs: int) -> Measurements:
        if not self.is_on_gpu:
            return super().time(runs)
        warm = time.perf_counter() + 0.2  # Warm up as long as Impasto does, so the GPU raises its clocks.
        while time.perf_counter() < warm:
            self.time_replay()
        return {"median_ms": statistics.median(self.time_replay() for _ in range(runs))}


class CompiledPyTorch(PyTorch):
    compiled = True


OURS = "impasto"
ENGINES: dict[str, type[Engine]] = {
    OURS: Impasto,
    "impasto-host": ImpastoHostFrames,
    "impasto-cuda": ImpastoOnCuda,
    "impasto-windows": ImpastoOnWindows,
    "onnxruntime": OnnxRuntime,
    "openvino": OpenVino,
    "ncnn": Ncnn,
    "pytorch": PyTorch,
    "torch.compile": CompiledPyTorch,
}
