"""Random small networks, made of the layers that the passes fold, fuse and reorder."""

from dataclasses import dataclass, replace

import numpy as np

from small_models import model


@dataclass(frozen=True)
class Image:
    name: str
    channels: int
    rows: int
    columns: int

    def __str__(self):
        return self.name

    @property
    def size(self):
        return self.rows, self.columns

    def named(self, name, **changes):
        return replace(self, name=name, **changes)


class Network:
    """A random network. Each layer maps an image to another. Values stay near 1, so rounding errors stay
    small."""

    def __init__(self, seed):
        self.random = np.random.default_rng(seed)
        self.lines, self.weights = [], {}
        self.batch = self.pick(1, 1, 1, 2)
        x = Image("x", self.pick(1, 3, 3, 8), *(int(side) for side in self.random.integers(4, 15, 2)))
        self.input = self.random.standard_normal((self.batch, x.channels, *x.size)).astype(np.float32)
        self.images = [x]
        for _ in range(self.random.integers(4, 14)):
            layer = self.pick(*LAYERS)
            source = self.images[-1] if self.chance(0.9) else self.pick(*self.images)
            self.images.append(layer(self, source))
        outputs = [self.images[-1], *([self.pick(*self.images)] if self.chance(0.3) else [])]
        names = [self.add("Identity", self.channels_last(y) if self.chance(0.2) else y) for y in outputs]
        declared = ", ".join(f"float[?, ?, ?, ?] {name}" for name in names)
        self.text = "\n".join(self.lines)
        self.model = model(f"(float[?, ?, ?, ?] x) => ({declared})", self.text, 19, **self.weights)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, probability):
        return self.random.random() < probability

    def add(self, operator, *inputs, **attributes):
        """Adds a node and returns its output's name. Inputs that are not names or images become constants."""
        names = [str(value) if isinstance(value, str | Image) else self.constant(value) for value in inputs]
        stated = ", ".join(f"{key} = {value!r}".replace("'", '"') for key, value in attributes.items())
        name = f"v{len(self.lines)}"
        self.lines.append(f"{name} = {operator}{f'<{stated}>' if stated else ''}({', '.join(names)})")
        return name

    def constant(self, values):
        name = f"k{len(self.weights)}"
        self.weights[name] = values
        return name

    def gains(self, *shape):
        return self.random.uniform(0.5, 1.5, shape) * self.random.choice([-1, 1], shape)

    def filter(self, *shape, fan_in):
        return self.random.standard_normal(shape) / np.sqrt(fan_in)

    def channels_last(self, x):
        return self.add("Transpose", x, perm=[0, 2, 3, 1])

    def partner(self, x, channels=None):
        """Returns another image of the same size: an earlier one, or else a new branch."""
        fits = [y for y in self.images if y.size == x.size and channels in (None, y.channels)]
        if fits and self.chance(0.5):
            return self.pick(*fits)
        source = self.pick(x, *(y for y in self.images if y.size == x.size))
        return self.pointwise(source, channels)

    # Convolutions.

    def pointwise(self, x, channels=None):
        channels = channels or self.pick(1, 3, 4, 8, 12, 16, 18)
        weights = self.filter(channels, x.channels, 1, 1, fan_in=x.channels)
        return x.named(self.add("Conv", x, weights, self.gains(channels)), channels=channels)

    def convolution(self, x):
        groups = self.pick(1, 1, 1, x.channels, 2 - x.channels % 2)
        channels = self.pick(2, 4, 8, 16, 20) if groups <= 2 else x.channels
        taps, stride, dilation = self.pick(2, 3, 3, 3, 4, 5), self.pick(1, 1, 1, 2), self.pick(1, 1, 1, 2)
        reach = (taps - 1) * dilation + 1
        pads = [reach // 2, reach // 2, (reach - 1) // 2, (reach - 1) // 2]
        if min(x.size) > reach and self.chance(0.5):
            pads = [int(pad) for pad in self.random.integers(0, 2, 4) * self.pick(0, 1)]
        inputs = x.channels // groups
        weights = self.filter(channels, inputs, taps, taps, fan_in=inputs * taps**2)
        name = self.add(
            "Conv", x, weights, self.gains(channels),
            group=groups, strides=[stride] * 2, dilations=[dilation] * 2, pads=pads,
        )  # fmt: skip
        sides = ((x.size[axis] + pads[axis] + pads[axis + 2] - reach) // stride + 1 for axis in (0, 1))
        return Image(name, channels, *sides)

    def transposed(self, x):
        if max(x.size) > 20:
            return x
        channels, (taps, pad, extra) = (
            self.pick(3, 8, 16),
            self.pick((2, 0, 0), (3, 1, 1), (3, 1, 0), (4, 1, 0)),
        )
        weights = self.filter(x.channels, channels, taps, taps, fan_in=x.channels * taps)
        name = self.add(
            "ConvTranspose", x, weights, self.gains(channels),
            strides=[2, 2], pads=[pad] * 4, output_padding=[extra] * 2,
        )  # fmt: skip
        return Image(name, channels, *(2 * side - 2 + taps - 2 * pad + extra for side in x.size))

    # Element-wise layers.

    def activation(self, x):
        return x.named(
            self.pick(
                lambda: self.add(self.pick("Relu", "Relu", "Tanh", "Sigmoid", "HardSwish", "Elu", "Abs"), x),
                lambda: self.add("LeakyRelu", x, alpha=self.pick(0.2, -0.5, 1.5)),
                lambda: self.add("PRelu", x, self.gains(x.channels, 1, 1)),
                lambda: self.add("Clip", x, -0.5, 2.0),
                lambda: self.add("Mul", x, self.add("Sigmoid", x)),
            )()
        )

    def arithmetic(self, x):
        operand = self.gains(*self.pick((), (), (x.channels, 1, 1), (x.channels, 1, 1), (x.columns,), x.size))
        operator = self.pick("Add", "Sub", "Mul", "Div")
        inputs = (operand, x) if operator != "Div" and self.chance(0.3) else (x, operand)
        return x.named(self.add(operator, *inputs))

    def residual(self, x):
        inputs = x, self.partner(x, x.channels)
        return x.named(self.add(self.pick("Add", "Add", "Sub", "Max"), *inputs[:: self.pick(1, -1)]))

    def gate(self, x):
        pooled = x.named(self.add("GlobalAveragePool", x), rows=1, columns=1)
        gated = self.add("Mul", x, self.add("Sigmoid", self.pointwise(pooled, x.channels)))
        return x.named(self.add("Add", gated, x) if self.chance(0.5) else gated)

    def pyramid(self, x):
        pooled = self.pointwise(x.named(self.add("GlobalAveragePool", x), rows=1, columns=1))
        spread = self.add("Resize", pooled, "", "", [self.batch, pooled.channels, *x.size], mode="linear")
        joined = self.add("Concat", *[x, spread][:: self.pick(1, -1)], axis=1)
        return self.pick(self.pointwise, self.convolution)(
            x.named(joined, channels=x.channels + pooled.channels)
        )

    # Norms.

    def batch_norm(self, x):
        gamma, beta, mean, variance = self.gains(4, x.channels)
        return x.named(self.add("BatchNormalization", x, gamma, beta, mean, abs(variance)))

    def instance_norm(self, x):
        return x.named(self.add("InstanceNormalization", x, *self.gains(2, x.channels), epsilon=0.1))

    def group_norm(self, x):
        groups = self.pick(*(count for count in (1, 2, 3, 4) if x.channels % count == 0))
        grouped = self.add("Reshape", x, [0, groups, -1])
        normal = self.add("InstanceNormalization", grouped, *self.gains(2, groups), epsilon=0.1)
        gamma, beta = self.gains(2, x.channels, 1, 1)
        image = self.add("Reshape", normal, self.add("Shape", x))
        return x.named(self.add("Add", self.add("Mul", image, gamma), beta))

    def decomposed_norm(self, x):
        axes = self.pick([2, 3], [2, 3], [1], [1, 2], [1, 2, 3])
        centered = self.add("Sub", x, self.add("ReduceMean", x, self.pick(axes, axes, [3])))
        square = self.add("Pow", centered, 2.0) if self.chance(0.5) else self.add("Mul", centered, centered)
        deviation = self.add("Sqrt", self.add("Add", self.add("ReduceMean", square, axes), 0.1))
        return x.named(self.add("Div", centered, deviation))

    # Data movement.

    def pad(self, x):
        mode = self.pick("constant", "constant", "reflect", "reflect", "edge", "wrap")
        top, left, bottom, right = (int(pad) for pad in self.random.integers(0, min(3, *x.size), 4))
        name = self.add("Pad", x, [0, 0, top, left, 0, 0, bottom, right], self.pick(0.0, 0.0, 1.0), mode=mode)
        return Image(name, x.channels, x.rows + top + bottom, x.columns + left + right)

    def cut(self, x):
        axis, step = self.pick(1, 1, 2, 3), self.pick(1, 1, 2)
        shape = [x.channels, *x.size]
        start = shape[axis - 1] // self.pick(2, 3)
        shape[axis - 1] = len(range(start, shape[axis - 1], step))
        return Image(self.add("Slice", x, [start], [999], [axis], [step]), *shape)

    def concat(self, x):
        if x.channels < 32 and self.chance(0.8):
            parts = [x, *(self.partner(x) for _ in range(self.pick(1, 1, 2)))][:: self.pick(1, -1)]
            return x.named(self.add("Concat", *parts, axis=1), channels=sum(part.channels for part in parts))
        return x.named(self.add("Concat", x, self.partner(x, x.channels), axis=2), rows=2 * x.rows)

    def resize(self, x):
        if max(x.size) > 20:
            return x
        rows, columns = (side * self.pick(2, 2, 2, 2, 2, 3) for side in x.size)
        if self.chance(0.15):
            rows, columns = x.rows + 3, x.columns // 2 + 1
        mode = self.pick("nearest", "nearest", "linear", "linear", "cubic" if self.batch == 1 else "linear")
        rule = (
            {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            if mode == "nearest"
            else {}
        )
        name = self.add("Resize", x, "", "", [self.batch, x.channels, rows, columns], mode=mode, **rule)
        return Image(name, x.channels, rows, columns)

    def pool(self, x):
        if min(x.size) < 3:
            return x
        taps, rounds_up = self.pick(2, 2, 2, 3), self.pick(0, 0, 1)
        operator = self.pick("MaxPool", "MaxPool", "AveragePool")
        name = self.add(operator, x, kernel_shape=[taps] * 2, strides=[2, 2], ceil_mode=rounds_up)
        return Image(name, x.channels, *((side - taps + rounds_up) // 2 + 1 for side in x.size))

    def shuffle(self, x):
        if x.channels % 4 == 0 and max(x.size) <= 20:
            name = self.add("DepthToSpace", x, blocksize=2, mode=self.pick("DCR", "CRD"))
            return Image(name, x.channels // 4, 2 * x.rows, 2 * x.columns)
        if x.rows % 2 == x.columns % 2 == 0 and x.channels < 16:
            return Image(
                self.add("SpaceToDepth", x, blocksize=2), 4 * x.channels, x.rows // 2, x.columns // 2
            )
        return x

    def channel_shuffle(self, x):
        grouped = self.add("Reshape", x, [0, 2 - x.channels % 2, -1, *x.size])
        swapped = self.add("Transpose", grouped, perm=[0, 2, 1, 3, 4])
        return x.named(self.add("Reshape", swapped, [0, -1, *x.size]))

    def attention(self, x):
        planes = self.add("Reshape", x, [0, 0, -1])
        tokens = self.add("Transpose", self.add("Tanh", planes), perm=[0, 2, 1])
        queries = self.add("MatMul", tokens, self.filter(x.channels, x.channels, fan_in=x.channels))
        scores = self.add("MatMul", queries, self.add("Transpose", tokens, perm=[0, 2, 1]))
        probabilities = self.add("Softmax", self.add("Div", scores, x.channels**0.5), axis=1)
        return x.named(self.add("Reshape", self.add("MatMul", planes, probabilities), [0, 0, *x.size]))

    def warp(self, x):
        """Nearest sampling is left out, since rounding may choose the other neighbour."""
        flow = self.channels_last(self.add("Mul", self.add("Tanh", self.pointwise(x, 2)), 1 / max(x.size)))
        grid = self.add("Add", flow, self.random.uniform(-1.1, 1.1, (*x.size, 2)))
        padding = self.pick("zeros", "border", "reflection")
        return x.named(self.add("GridSample", x, grid, padding_mode=padding, align_corners=self.pick(0, 1)))

    # Transformers, on tokens of [..., channel].

    def dense(self, tokens, inputs, outputs):
        product = self.add("MatMul", tokens, self.filter(inputs, outputs, fan_in=inputs))
        return self.add("Add", *[product, self.gains(outputs) / 4][:: self.pick(1, -1)])

    def layer_norm(self, tokens, width):
        gamma, beta = self.gains(2, width)
        if self.chance(0.6):
            return self.add("LayerNormalization", tokens, gamma, *[beta][: self.pick(0, 1, 1)], epsilon=0.1)
        centered = self.add("Sub", tokens, self.add("ReduceMean", tokens, [-1]))
        variance = self.add("ReduceMean", self.add("Pow", centered, 2.0), [-1])
        normal = self.add("Div", centered, self.add("Sqrt", self.add("Add", variance, 0.1)))
        return self.add("Add", self.add("Mul", normal, gamma), beta)

    def heads(self, tokens, width, count, windows):
        """Adds multi-head attention. `tokens` and the result are [batch * windows, count, width]."""
        heads, depth = self.pick(1, 2, 3), self.pick(4, 8, 10, 16, 32)
        joint = self.add("Reshape", self.dense(tokens, width, 3 * heads * depth), [0, 0, 3, heads, depth])
        parts = self.add("Transpose", joint, perm=[2, 0, 3, 1, 4])
        queries, keys, values = (self.add("Gather", parts, index) for index in range(3))
        keys = self.add("Transpose", keys, perm=[0, 1, 3, 2])
        if self.chance(0.5):
            scores = self.add("MatMul", self.add("Mul", queries, depth**-0.5), keys)
        else:
            scores = self.add("Div", self.add("MatMul", queries, keys), depth**0.5)
        if self.chance(0.3):
            scores = self.add(self.pick("Mul", "Div"), scores, self.gains(heads, 1, self.pick(1, 1, count)))
        if self.chance(0.5):
            scores = self.add("Add", scores, self.gains(heads, count, count))
        if self.chance(0.4):
            mask = self.random.choice([0.0, -100.0], (windows, 1, count, count)) * (1 - np.eye(count))
            masked = self.add("Add", self.add("Reshape", scores, [-1, windows, heads, count, count]), mask)
            scores = self.add("Reshape", masked, [-1, heads, count, count])
        probabilities = self.add("Softmax", scores)
        if self.chance(0.3):
            probabilities = self.add("Where", self.add("IsNaN", probabilities), 0.0, probabilities)
        mixed = self.add("Transpose", self.add("MatMul", probabilities, values), perm=[0, 2, 1, 3])
        return self.dense(self.add("Reshape", mixed, [0, 0, -1]), heads * depth, width)

    def transformer(self, x):
        """Adds window attention. A window may be the whole image."""
        rows, columns = (
            self.pick(*(n for n in range(1, min(side, 12) + 1) if side % n == 0)) for side in x.size
        )
        down, across, width = x.rows // rows, x.columns // columns, x.channels
        image = self.channels_last(x)
        shifts = self.pick((0, 0), (rows // 2, columns // 2))
        shifted = self.roll(self.layer_norm(image, width), x, shifts)
        tiles = self.add("Reshape", shifted, [-1, down, rows, across, columns, width])
        tokens = self.add(
            "Reshape", self.add("Transpose", tiles, perm=[0, 1, 3, 2, 4, 5]), [-1, rows * columns, width]
        )
        tokens = self.heads(tokens, width, rows * columns, down * across)
        tiles = self.add("Reshape", tokens, [-1, down, across, rows, columns, width])
        change = self.add(
            "Reshape", self.add("Transpose", tiles, perm=[0, 1, 3, 2, 4, 5]), [-1, *x.size, width]
        )
        change = self.roll(change, x, [-shift for shift in shifts])
        return x.named(self.add("Transpose", self.add("Add", image, change), perm=[0, 3, 1, 2]))

    def roll(self, pixels, x, shifts):
        for axis, (side, shift) in enumerate(zip(x.size, shifts, strict=True), 1):
            if shift:
                parts = (self.add("Slice", pixels, [a], [b], [axis]) for a, b in ((shift, side), (0, shift)))
                pixels = self.add("Concat", *parts, axis=axis)
        return pixels

    def channel_attention(self, x):
        heads, depth = self.pick(1, 2), self.pick(4, 8, 30)

        def project():
            return self.add("Reshape", self.pointwise(x, heads * depth), [0, heads, depth, -1])

        def unit(rows):
            return self.add("Div", rows, self.add("Max", self.add("ReduceL2", rows, [-1]), 1e-12))

        scores = self.add(
            "MatMul", unit(project()), self.add("Transpose", unit(project()), perm=[0, 1, 3, 2])
        )
        probabilities = self.add("Softmax", self.add("Mul", scores, self.gains(heads, 1, 1)))
        planes = self.add("Reshape", self.add("MatMul", probabilities, project()), [0, -1, *x.size])
        return x.named(planes, channels=heads * depth)

    def gated_unit(self, x):
        half = self.pick(4, 8, 20)
        both = self.pointwise(x, 2 * half)
        if self.chance(0.5):
            weights = self.filter(2 * half, 1, 3, 3, fan_in=9)
            both = self.add("Conv", both, weights, group=2 * half, pads=[1] * 4)
        halves = [self.add("Slice", both, [first], [first + half], [1]) for first in (0, half)][
            :: self.pick(1, -1)
        ]
        product = self.add("Mul", self.add(self.pick("Sigmoid", "Tanh", "Mish"), halves[0]), halves[1])
        return x.named(self.add("Tanh", product), channels=half)

    def modulated(self, x):
        """Adds StyleGAN2's convolution, whose weights are modulated by a style and then demodulated."""
        outputs = self.pick(4, 8)
        style = self.add("Sigmoid", self.add("Reshape", self.add("GlobalAveragePool", x), [0, 1, -1, 1, 1]))
        weights = self.add("Mul", self.filter(1, outputs, x.channels, 3, 3, fan_in=1), style)
        squares = self.add("ReduceSum", self.add("Pow", weights, 2.0), [2, 3, 4])
        weights = self.add("Div", weights, self.add("Sqrt", self.add("Add", squares, 1e-8)))
        images = self.add("Reshape", x, [1, -1, *x.size])
        filters = self.add("Reshape", weights, [-1, x.channels, 3, 3])
        result = self.add("Conv", images, filters, group=self.batch, pads=[1] * 4)
        return x.named(self.add("Reshape", result, [-1, outputs, *x.size]), channels=outputs)

    def flow_warp(self, x):
        """Warps by an optical flow in pixels, through a grid that only GridSample reads."""
        flow = self.add("Tanh", self.pointwise(x, 2))
        places = []
        for index, ramp in enumerate([np.arange(x.columns)[None], np.arange(x.rows)[:, None]]):
            pixels = self.add("Add", ramp[None] * 1.0, self.add("Gather", flow, index, axis=1))
            place = self.add("Sub", self.add("Mul", pixels, 2 / max(ramp.size - 1, 1)), 1.0)
            places.append(self.add("Unsqueeze", place, [-1]))
        grid = self.add("Concat", *places, axis=-1)
        return x.named(self.add("GridSample", x, grid, padding_mode="border", align_corners=1))

    def mlp(self, x):
        tokens = self.add("Transpose", self.add("Reshape", x, [0, 0, -1]), perm=[0, 2, 1])
        wide = self.dense(self.layer_norm(tokens, x.channels), x.channels, 24)
        gate = self.add("Add", self.add("Erf", self.add("Div", wide, 2**0.5)), 1.0)
        change = self.dense(self.add("Mul", self.add("Mul", wide, gate), 0.5), 24, x.channels)
        planes = self.add("Transpose", self.add("Add", tokens, change), perm=[0, 2, 1])
        return x.named(self.add("Reshape", planes, [0, 0, *x.size]))


FREQUENCIES = {
    **{"convolution": 8, "pointwise": 4, "transposed": 1, "activation": 5, "arithmetic": 4, "residual": 3},
    **{"gate": 1, "batch_norm": 1, "instance_norm": 2, "group_norm": 1, "decomposed_norm": 1, "attention": 1},
    **{"pad": 3, "cut": 1, "concat": 4, "resize": 4, "pool": 2, "shuffle": 2, "channel_shuffle": 1},
    **{"pyramid": 1, "warp": 1, "transformer": 2, "mlp": 1},
    **{"channel_attention": 1, "gated_unit": 1, "modulated": 1, "flow_warp": 1},
}
LAYERS = [getattr(Network, name) for name, count in FREQUENCIES.items() for _ in range(count)]
