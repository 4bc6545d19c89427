"""Files from the first release must always load, and mean what they meant."""

from pathlib import Path

import numpy as np
import pytest
from small_models import conv

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    ("name", "cycles", "activations"), [("digital-1.cim", 1181, 144), ("analog-1.cim", 3913, 6)]
)
def test_a_version_1_program_gives_its_values_and_cycles(cimc, name, cycles, activations):
    values = np.load(FIXTURES / "values-1.npz")
    inputs, out = cimc.file({"x": values["x"]}), cimc.path(".npz")
    stats = cimc.json("run", FIXTURES / name, "--input", inputs, "-o", out, "--ideal")
    assert (stats["cycles"], stats["activations"]) == (cycles, activations)
    np.testing.assert_array_equal(np.load(out)["y"], values["y"])


def test_a_version_1_target_compiles(cimc):
    built = cimc.compile(conv(), None, "--timing-only", "--target", FIXTURES / "target-1.toml")
    assert built.stats["latency_ms"] == pytest.approx(built.stats["cycles"] / 500e3)
