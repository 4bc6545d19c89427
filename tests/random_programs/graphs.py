"""Random ONNX graphs, built from recipes.

A recipe is a list of steps, each a rule and a seed. A step picks its operands and attributes from
what is valid at that point, so every recipe gives a valid graph, and dropping steps shrinks it.
"""

import math
import random
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

MAX_ELEMENTS = 20_000  # Past this size, rules stop making a map larger.
RULES = {}
EXACT = "exact_"  # Starts the names of tensors that no 8-bit code from zero could hold.


@dataclass(frozen=True)
class Recipe:
    shape: tuple[int, ...]  # Channels, rows and columns of the input.
    steps: tuple[tuple[str, int], ...]
    opset: int = 17


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple[int, ...]  # Without the batch axis.

    @property
    def is_map(self):
        return len(self.shape) == 3


class Builder:
    def __init__(self, recipe):
        self.opset = recipe.opset
        self.graph = helper.make_graph([], "random", [], [])
        self.values = []
        self.draws = {}  # By input: a function from a NumPy generator and a shape to samples.
        self._prefix = ""
        self.reseed(0)
        self.values.append(self.input(recipe.shape))

    def reseed(self, seed):
        self.random, self.numbers = random.Random(seed), np.random.default_rng(seed)

    def chance(self, probability):
        return self.random.random() < probability

    def one_of(self, *choices):
        return self.random.choice(choices)

    def between(self, low, high):
        return self.random.randint(low, high)

    def channels(self):
        return self.one_of(self.between(1, 8), self.between(1, 40), self.one_of(16, 32, 64))

    def input(self, shape, draw=None, dtype=np.float32):
        value = Value(f"{EXACT if draw else ''}x{len(self.graph.input)}", tuple(shape))
        self.graph.input.append(_info(value, helper.np_dtype_to_tensor_dtype(np.dtype(dtype))))
        self.draws[value.name] = lambda numbers, count: np.asarray(
            (draw or _usual)(numbers, (count, *shape)), dtype
        )
        return value

    def output(self, value, kind=onnx.TensorProto.FLOAT):
        self.graph.output.append(_info(value, kind))

    @contextmanager
    def exact(self):
        """Marks the tensors that are made meanwhile."""
        self._prefix = EXACT
        yield
        self._prefix = ""

    def pick(self, suits):
        """Mostly the newest value that suits, which makes chains. Older ones make branches."""
        candidates = [value for value in self.values if suits(value)]
        if not candidates:
            return None
        return candidates[-1] if self.chance(0.75) else self.random.choice(candidates)

    def partner(self, x, suits):
        """Another value to combine with `x`."""
        others = [value for value in self.values if value != x and suits(value)]
        return self.random.choice(others) if others and self.chance(0.8) else None

    def constant(self, array, dtype=np.float32):
        name = f"c{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(array, dtype), name))
        return name

    def ints(self, *values):
        return self.constant(values, np.int64)

    def weights(self, shape, fan_in):
        return self.constant(self.numbers.normal(0, fan_in**-0.5, shape))

    def uniform(self, low, high, shape=()):
        return self.constant(self.numbers.uniform(low, high, shape))

    def node(self, op, inputs, shapes, **attributes):
        index = len(self.graph.node)
        outputs = [
            Value(f"{self._prefix}t{index}_{i}", tuple(shape)) for i, shape in enumerate(shapes)
        ]
        names = [x.name if isinstance(x, Value) else x for x in inputs]
        self.graph.node.append(
            helper.make_node(op, names, [y.name for y in outputs], f"{op}_{index}", **attributes)
        )
        return outputs

    def op(self, op, *inputs, to=None, to_type=None, **attributes):
        """A node with one output, of the shape `to` or else that of its first input."""
        attributes |= {"to": to_type} if to_type else {}
        return self.node(op, inputs, [to or inputs[0].shape], **attributes)[0]

    def reshape(self, x, *shape):
        return self.op("Reshape", x, self.ints(self.one_of(0, -1), *shape), to=shape)

    def transpose(self, x, *axes):
        return self.op("Transpose", x, perm=[0, *axes], to=[x.shape[a - 1] for a in axes])


def rule(weight, suits=lambda x: x.is_map):
    """Registers a function from a builder and a value to new values."""

    def register(function):
        RULES[function.__name__] = (function, weight, suits)
        return function

    return register


def any_value(x):
    return True


def small_map(x):
    return x.is_map and math.prod(x.shape) * 4 <= MAX_ELEMENTS


def build(recipe, samples):
    """A model, and that many samples of each input."""
    b = Builder(recipe)
    for name, seed in recipe.steps:
        function, _, suits = RULES[name]
        b.reseed(seed)
        if x := b.pick(suits):
            made = function(b, x)
            b.values += made if isinstance(made, list) else [made]
    if not b.graph.node:
        b.values.append(b.op("Relu", b.values[0]))
    read = {name for node in b.graph.node for name in node.input}
    for value in b.values[1:]:
        if value.name not in read or b.chance(0.05):
            b.output(value)
    model = helper.make_model(b.graph, opset_imports=[helper.make_opsetid("", recipe.opset)])
    model.ir_version = 9
    numbers = np.random.default_rng(0)
    return model, {name: draw(numbers, samples) for name, draw in b.draws.items()}


def _usual(numbers, shape):
    # Without offsets, a mean over many pixels would be close to zero, and mostly noise.
    offsets = numbers.uniform(-0.5, 0.5, shape[:2] + (1,) * (len(shape) - 2))
    return numbers.uniform(-1, 1, shape) + offsets


def _info(value, kind):
    return helper.make_tensor_value_info(value.name, kind, [1, *value.shape])
