"""Files from the first release must always load, and mean what they meant."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from small_models import conv

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize(
    ("name", "values", "cycles", "activations"),
    [
        ("digital-1.cim", "values-1.npz", 1181, 144),
        ("analog-1.cim", "values-1.npz", 3913, 6),
        ("loops-1.cim", "loops-1.npz", 1674, 540),
    ],
)
def test_a_version_1_program_gives_its_values_and_cycles(cimc, name, values, cycles, activations):
    values = np.load(FIXTURES / values)
    inputs, out = cimc.file({"x": values["x"]}), cimc.path(".npz")
    stats = cimc.json("run", FIXTURES / name, "--input", inputs, "-o", out, "--ideal")
    assert stats["activations"] == activations
    np.testing.assert_array_equal(np.load(out)["y"], values["y"])

    # Its cycles are the same, but for the fetch of its image and for long lists of waits.
    text, resident = cimc.path(".s"), cimc.path(".cim")
    text.write_text(cimc("dump", FIXTURES / name, "--asm") + "steady=true")
    cimc("asm", text, "-o", resident)
    assert cycles <= cimc.json("run", resident)["cycles"] <= 1.01 * cycles
    assert stats["cycles"] >= cycles


def test_version_1_assembly_gives_the_program_that_it_was_printed_from(cimc):
    cimc("asm", FIXTURES / "loops-1.s", "-o", old := cimc.path(".cim"))
    assert cimc("dump", old, "--asm") == cimc("dump", FIXTURES / "loops-1.cim", "--asm")

    values = np.load(FIXTURES / "loops-1.npz")
    cimc("run", old, "--input", cimc.file({"x": values["x"]}), "-o", out := cimc.path(".npz"))
    np.testing.assert_array_equal(np.load(out)["y"], values["y"])


def test_a_version_1_target_compiles(cimc):
    built = cimc.compile(conv(), None, "--timing-only", "--target", FIXTURES / "target-1.toml")
    assert built.stats["latency_ms"] == pytest.approx(built.stats["cycles"] / 500e3)


@pytest.mark.parametrize(("kind", "white"), [("float", 1), ("uint8", 255)])
@pytest.mark.parametrize("depth", [np.uint8, np.uint16])
def test_a_version_1_program_scales_images_as_it_did(cimc, kind, white, depth):
    shades = np.array([[0, 1], [3, 5]]) / 5
    Image.fromarray((shades * np.iinfo(depth).max).astype(depth)).save(image := cimc.path(".png"))
    cimc("run", FIXTURES / f"echo-{kind}-1.cim", "--input", image, "-o", out := cimc.path(".npy"))
    np.testing.assert_allclose(np.load(out)[0, 0] / white, shades, atol=0.01)
