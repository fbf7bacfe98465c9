"""Small models whose results are easy to predict, test pictures, and comparison helpers."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper, parser


def model(signature, body, opset=18, **weights):
    """Parses a model from ONNX's text syntax. Floating-point weights become float32."""
    result = parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> net {signature} {{{body}}}')
    for name, values in weights.items():
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        result.graph.initializer.append(numpy_helper.from_array(array, name))
    return result


def planar(body, inputs=3, outputs=3, **weights):
    """Returns a model from `x` to `y`, both NCHW of any size."""
    return model(f"(float[1, {inputs}, h, w] x) => (float[1, {outputs}, oh, ow] y)", body, **weights)


def unit_filter(channels=3, side=1):
    """Returns the convolution weights of a per-channel box filter, which is the identity for a side of 1."""
    return np.eye(channels)[..., None, None] * np.ones((side, side)) / side**2


def identity(channels=3):
    return planar("y = Conv(x, unit)", channels, channels, unit=unit_filter(channels))


def enlarge(times=2, channels=3):
    return planar("y = Resize(x, , scales)", channels, channels, scales=[1.0, 1.0, times, times])


def blur():
    return planar("y = Conv<pads = [2, 2, 2, 2]>(x, box)", box=unit_filter(side=5))


def constant(*values):
    """Returns a model that outputs `values` at every pixel."""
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
    """Returns ONNX Runtime's outputs, with its graph optimisations disabled."""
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
    """Returns the maximum absolute difference between two pictures of the same shape."""
    pixels, expected = np.asarray(pixels, float), np.asarray(expected, float)
    assert pixels.shape == expected.shape
    return np.abs(pixels - expected).max()


def normal(*shape, seed=0):
    """Returns seeded standard normal float32 values. The shape is part of the seed."""
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def relative_error(result, expected):
    assert result.shape == expected.shape
    return np.linalg.norm(result.astype(float) - expected) / np.linalg.norm(expected)


def single_node(op, inputs, outputs=1, version=23, computed=1, **attributes):
    """Returns a model of one node, and the inputs to feed it.

    `inputs` are arrays, or None for an omitted optional input. The first `computed` become inputs of the
    model, and the others initialisers. An `op` with a dot is "domain.Name", and `version` is the ONNX opset.
    """
    domain, _, name = op.rpartition(".")
    names = ["" if array is None else f"in{index}" for index, array in enumerate(inputs)]
    arrays = [(name, np.asarray(array)) for name, array in zip(names, inputs, strict=True) if name]
    feeds = dict(arrays[:computed])
    results = [f"out{index}" for index in range(outputs)] if isinstance(outputs, int) else outputs
    graph = helper.make_graph(
        [helper.make_node(name, names, results, domain=domain, **attributes)],
        "net",
        [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), None)
            for k, v in feeds.items()
        ],
        [onnx.ValueInfoProto(name=result) for result in results if result],
        [numpy_helper.from_array(array, key) for key, array in arrays[computed:]],
    )
    imports = [helper.make_opsetid("", version), *([helper.make_opsetid(domain, 1)] if domain else [])]
    return helper.make_model(graph, opset_imports=imports, ir_version=10), feeds
