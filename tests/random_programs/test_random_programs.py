"""A slice of the random programs, the faults that they have found, and the checker itself."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from cases import Case, random_case, shrink
from graphs import Recipe
from noise import variation
from problem import Problem, judge

import cimc

REGRESSIONS = sorted((Path(__file__).parent / "regressions").glob("*/"))
ONE_CONV = Case(Recipe((3, 8, 8), (("conv", 1),)), "sram-edge", {}, ({},))


@pytest.mark.parametrize("seed", range(200))
def test_a_random_case_holds(seed):
    verdict = judge(random_case(seed).problem())
    assert not verdict.fault, f"{verdict.detail}\n`./dev random {seed} 1` shrinks it"


@pytest.mark.parametrize("folder", REGRESSIONS, ids=lambda folder: folder.name)
def test_a_case_that_once_failed_holds(folder):
    verdict = judge(Problem.load(folder))
    assert not verdict.fault, verdict.detail


def test_a_seed_gives_one_case_which_survives_saving(tmp_path):
    random_case(7).problem().save(tmp_path)
    loaded, fresh = Problem.load(tmp_path), random_case(7).problem()
    assert (loaded.model, loaded.plans) == (fresh.model, fresh.plans)
    assert loaded.target.to_toml() == fresh.target.to_toml()


def test_one_wrong_bit_is_noticed(monkeypatch):
    real = cimc.Program.run_each

    def flip(*args, **options):
        results = real(*args, **options)
        next(iter(results[-1].values())).view("uint32").flat[-1] ^= 1
        return results

    monkeypatch.setattr(cimc.Program, "run_each", flip)
    assert judge(ONE_CONV.problem()).fault == "wrong output"


def test_a_bad_quantization_is_noticed(monkeypatch):
    real = cimc.quantize
    monkeypatch.setattr(cimc, "quantize", lambda model, x: real(model, {"x0": x["x0"] * 100}))
    assert judge(ONE_CONV.problem()).fault == "far from float"


def test_a_needless_refusal_is_noticed(monkeypatch):
    def refuse(*args, **options):
        raise cimc.Error("it does not fit")

    monkeypatch.setattr(cimc.QuantizedModel, "compile", refuse)
    monkeypatch.setattr(cimc.QuantizedModel, "measure", refuse)
    assert judge(ONE_CONV.problem()).fault == "needless refusal"


def test_shrinking_keeps_only_what_the_failure_needs():
    def fails(case):
        has_pool = any(name == "pool" for name, _ in case.recipe.steps)
        return has_pool and case.recipe.shape[1] >= 5 and "sram.kib" in case.settings

    steps = (("conv", 1), ("pool", 2), ("clamp", 3), ("concat", 4))
    small = shrink(replace(random_case(0), recipe=Recipe((9, 30, 12), steps)), fails)
    assert small.recipe == Recipe((1, 5, 1), (("pool", 2),))
    assert list(small.settings) == ["sram.kib"] and small.plans == ({},)


def test_a_collapse_at_an_edge_is_noticed(monkeypatch):
    case = replace(ONE_CONV, recipe=Recipe((3, 8, 8), (("wide_input", 1), ("conv", 1))))
    assert not judge(case.problem()).fault
    monkeypatch.setattr(cimc, "quantize", partial(cimc.quantize, strict=True))
    assert judge(case.problem()).fault == "far from float"


def test_an_offset_hides_no_noise():
    want = np.random.default_rng(0).normal(1000, 1, (100, 2))
    assert variation(want, want + 1, masked=False) == pytest.approx(0, abs=1)
