"""A case is a graph, a target and several plans, all drawn from one seed."""

import itertools
import random
from dataclasses import dataclass, replace

import edge_rules  # noqa: F401 (it registers its rules)
from graphs import Recipe, build
from problem import Problem
from rules import random_recipe

import cimc

SAMPLES = 8
SCHEDULES = ("auto", "threshold", "layerwise")
MAPPINGS = ("auto", "im2col", "sdk", "block")
OBJECTIVES = ("latency", "latency", "energy", "traffic", "activations", "edp")


@dataclass(frozen=True)
class Case:
    recipe: Recipe
    base: str
    settings: dict
    plans: tuple[dict, ...]

    def problem(self):
        model, samples = build(self.recipe, SAMPLES)
        return Problem(model, samples, cimc.Target(self.base, self.settings), self.plans)


def random_case(seed, all_plans=False):
    return Case(random_recipe(seed), *_random_target(seed), _random_plans(seed, all_plans))


def _random_target(seed):
    draw = random.Random(f"target {seed}")

    def one_of(*choices):
        return draw.choice(choices)

    rewritable = draw.random() < 0.7
    rows, cols = one_of(16, 37, 64, 100, 256, 512), one_of(8, 13, 32, 50, 128, 256)
    if not rewritable:
        rows, cols = max(rows, 64), max(cols, 32)
    block_rows = one_of(rows, rows, draw.randint(12, rows))
    block_cols = one_of(cols, cols, draw.randint(4, cols))
    settings = {
        "cores.count": one_of(1, 2, 3, 4, 7, 16, 64),
        "cores.arrays": one_of(1, 2, 3, 4) if rewritable else one_of(4, 8, 16),
        "cores.local_kib": one_of(1, 1, 2, 4, 16),
        "cores.accumulators": one_of(256, 300, 1024, 16384),
        "cores.vector_lanes": one_of(1, 7, 16, 64),
        "array.rows": rows,
        "array.cols": cols,
        "array.block_rows": block_rows,
        "array.block_cols": block_cols,
        "array.bias_rows": one_of(0, 0, 1, 2, 4),
        "array.activation_cycles": one_of(1, 8, 100),
        "sram.kib": one_of(2, 3, 4, 8, 16, 64, 1024),
        "sram.bytes_per_cycle": one_of(4, 24, 256),
        "dram.bytes_per_cycle": one_of(1, 16, 64),
        "dram.burst_bytes": one_of(1, 32, 64),
        "dram.latency_cycles": one_of(0, 80, 500),
    }
    if rewritable:
        settings["weight_buffer.kib"] = one_of(1, 2, 5, 16, 256)
        settings["array.write_cycles_per_row"] = one_of(1, 1, 20)
    return "sram-edge" if rewritable else "pcm-64", settings


def _random_plans(seed, all_plans):
    """Every schedule and every mapping; with `all_plans`, every pair of them."""
    draw = random.Random(f"plans {seed}")
    if all_plans:
        pairs = itertools.product(SCHEDULES, MAPPINGS)
    else:
        schedules = draw.sample([*SCHEDULES, "auto"], len(MAPPINGS))
        pairs = zip(schedules, MAPPINGS, strict=True)
    plans = []
    for schedule, mapping in pairs:
        plan = {"schedule": schedule, "mapping": mapping, "objective": draw.choice(OBJECTIVES)}
        if schedule == "threshold":
            plan["size_threshold"] = draw.choice((0, 0, 200, 2000))
            plan["weight_threshold"] = draw.choice((300, 3000, 1 << 20))
        if draw.random() < 0.25:
            plan["steady"] = True
        if draw.random() < 0.25:
            plan["batch"] = draw.choice((2, 3, 4, 5, 8))
        plans.append(plan)
    return tuple(plans)


def simpler_cases(case):
    """Each differs from `case` in one way, the boldest first."""
    recipe = case.recipe
    if len(case.plans) > 1:
        yield from (replace(case, plans=(plan,)) for plan in case.plans)
    for index in reversed(range(len(recipe.steps))):
        steps = recipe.steps[:index] + recipe.steps[index + 1 :]
        yield replace(case, recipe=replace(recipe, steps=steps))
    for axis, size in enumerate(recipe.shape):
        for smaller in sorted({1, size // 2, size - 1} - {0, size}):
            shape = recipe.shape[:axis] + (smaller,) + recipe.shape[axis + 1 :]
            yield replace(case, recipe=replace(recipe, shape=shape))
    if len(case.plans) == 1:
        yield from (replace(case, plans=(_without(case.plans[0], key),)) for key in case.plans[0])
    for key in case.settings:
        settings = _without(case.settings, key)
        try:
            cimc.Target(case.base, settings)
        except cimc.Error:
            continue
        yield replace(case, settings=settings)


def shrink(case, still_fails):
    """A case that fails, while none of its simpler cases does."""
    skip, progress = 0, False
    while True:
        # After a success it goes on from the same place, and starts over only at the end.
        for index, simpler in itertools.islice(enumerate(simpler_cases(case)), skip, None):
            if still_fails(simpler):
                skip = index if len(case.plans) == 1 else 0
                case, progress = simpler, True
                break
        else:
            if not progress:
                return case
            skip, progress = 0, False


def _without(table, key):
    return {name: value for name, value in table.items() if name != key}
