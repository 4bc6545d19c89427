"""Random chains of reshapes, transposes and selections between layers.

A misplaced element or channel shows as noise as loud as the signal. CIMC_LAYOUT_SEEDS sets how many
chains there are.
"""

import math
import os

import pytest
from net import Net

STEPS = []


def step(function):
    """A step takes a tensor and its shape, and gives new ones, or None if it does not apply."""
    STEPS.append(function)
    return function


def any_axis(n, shape):
    return int(n.rng.integers(len(shape)))


def with_size(shape, axis, size):
    return [*shape[:axis], size, *shape[axis + 1 :]]


@step
def split_axis(n, x, shape):
    axis = any_axis(n, shape)
    size = int(n.rng.choice([d for d in range(1, shape[axis] + 1) if shape[axis] % d == 0]))
    shape = [*shape[:axis], size, shape[axis] // size, *shape[axis + 1 :]]
    return (n.reshape(x, *shape), shape) if len(shape) <= 6 else None


@step
def merge_axes(n, x, shape):
    axis = any_axis(n, shape)
    shape = [*shape[:axis], math.prod(shape[axis : axis + 2]), *shape[axis + 2 :]]
    return n.reshape(x, *shape), shape


@step
def transpose(n, x, shape):
    order = n.rng.permutation(len(shape)).tolist()
    return n.transpose(x, *order), [shape[axis] for axis in order]


@step
def gather(n, x, shape):
    axis = any_axis(n, shape)
    indices = n.rng.integers(shape[axis], size=int(n.rng.integers(shape[axis])) + 2)
    return n.op("Gather", x, n.ints(indices), axis=axis), with_size(shape, axis, len(indices))


@step
def pad(n, x, shape):
    axis, pads = any_axis(n, shape), [0] * (2 * len(shape))
    pads[axis] = pads[len(shape) + axis] = 1
    x = n.op("Pad", x, n.ints(pads), mode=str(n.rng.choice(["constant", "edge"])))
    return x, with_size(shape, axis, shape[axis] + 2)


@step
def concat(n, x, shape):
    axis = any_axis(n, shape)
    x = n.op("Concat", n.op("Neg", x), x, axis=axis)
    return x, with_size(shape, axis, 2 * shape[axis])


@step
def broadcast_constant(n, x, shape):
    constant = n.rng.uniform(0.5, 1.5, [size if n.rng.random() < 0.4 else 1 for size in shape])
    return n.op(str(n.rng.choice(["Mul", "Sub"])), x, n.const(constant)), shape


@step
def add_own_mean(n, x, shape):
    return n.op("Add", n.op("ReduceMean", x, axes=[any_axis(n, shape)]), x), shape


@step
def activate(n, x, shape):
    return n.op("LeakyRelu", x, alpha=0.5), shape


@step
def dense(n, x, shape):
    return (n.dense(x, shape[-1], 6), [*shape[:-1], 6]) if len(shape) > 1 else None


@step
def convolve(n, x, shape):
    rank = len(shape) - 2
    if rank not in (1, 2):
        return None
    groups = shape[1] if n.rng.random() < 0.5 else 1
    sizes = {"cin": shape[1], "cout": shape[1], "group": groups}
    return n.conv(x, [3] * rank, pads=[1] * (2 * rank), **sizes), shape


@pytest.mark.parametrize("seed", range(int(os.environ.get("CIMC_LAYOUT_SEEDS", "24"))))
def test_a_random_chain_stays_close_to_float(cimc, seed):
    n = Net(f"layout {seed}")
    x, shape = n.input(8, 4, 6), [1, 8, 4, 6]
    if seed % 4:
        x = n.conv(x, cin=8, cout=8)
    for _ in range(9):
        if math.prod(shape) < 2000:
            x, shape = STEPS[n.rng.integers(len(STEPS))](n, x, shape) or (x, shape)
    built = cimc.compile(n.model(n.op("Identity", x)), n.calibration)
    samples = {"x": n.calibration["x"][:1]}
    assert built.decibels(samples) >= 24
