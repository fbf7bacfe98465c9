"""Small models whose results are plain to see, and pictures to give them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper, parser


def model(signature, body, opset=18, **weights):
    """From ONNX's text syntax. Reals among the weights become float32."""
    result = parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> net {signature} {{{body}}}')
    for name, values in weights.items():
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        result.graph.initializer.append(numpy_helper.from_array(array, name))
    return result


def planar(body, inputs=3, outputs=3, **weights):
    """A model from `x` to `y`, both NCHW of any size."""
    return model(f"(float[1, {inputs}, h, w] x) => (float[1, {outputs}, oh, ow] y)", body, **weights)


def unit_filter(channels=3, side=1):
    """Gives the mean of each channel over a square."""
    return np.eye(channels)[..., None, None] * np.ones((side, side)) / side**2


def identity(channels=3):
    return planar("y = Conv(x, unit)", channels, channels, unit=unit_filter(channels))


def enlarge(times=2, channels=3):
    return planar("y = Resize(x, , scales)", channels, channels, scales=[1.0, 1.0, times, times])


def blur():
    return planar("y = Conv<pads = [2, 2, 2, 2]>(x, box)", box=unit_filter(side=5))


def constant(*values):
    """Gives these numbers at every pixel."""
    return planar(
        "y = Conv(x, zeros, bias)",
        outputs=len(values),
        zeros=np.zeros((len(values), 3, 1, 1)),
        bias=np.array(values, float),
    )


def save(net, folder, name="model.onnx", **options):
    onnx.save(net, folder / name, **options)
    return folder / name


def onnx_runtime(net, **inputs):
    """The outputs that ONNX Runtime gives, with none of its own rewriting."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(net.SerializeToString(), options).run(None, inputs)


def noise(width, height, channels=3, seed=0):
    pixels = np.random.default_rng(seed).integers(0, 256, (height, width, channels), np.uint8)
    return pixels[..., 0] if channels == 1 else pixels


def flat(colour, width=8, height=6):
    return np.full((height, width, len(colour)), colour, np.uint8)


def distance(pixels, expected):
    """The largest difference between two pictures of one shape."""
    pixels, expected = np.asarray(pixels, float), np.asarray(expected, float)
    assert pixels.shape == expected.shape
    return np.abs(pixels - expected).max()
