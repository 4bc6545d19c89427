"""Area, power and the host's time, as the commands report them."""

import pytest
from net import PAD1, Net

SIDE, CHANNELS = 32, 16
ELEMENTS = CHANNELS * SIDE * SIDE
FREE_ARITHMETIC, FREE_MEMORY, FREE_CROSSINGS = (
    "host.gops=1e9",
    "host.gb_per_s=1e9",
    "host.crossing_us=0",
)


def settings(*pairs):
    return [word for pair in pairs for word in ("--set", pair)]


def timed(cimc, model, *options):
    return cimc.compile(model, None, "--timing-only", *options)


def conv(net, x):
    return net.conv(x, (3, 3), cin=CHANNELS, cout=CHANNELS, pads=PAD1)


def with_host_step():
    net = Net("host")
    x = net.op("CumSum", conv(net, net.input(CHANNELS, SIDE, SIDE)), net.ints(2))
    return net.model(conv(net, x))


def test_the_figures_add_up(cimc):
    built = timed(cimc, with_host_step())
    stats, chip = built.stats, cimc.json("targets", "sram-edge")
    energy = stats["energy_breakdown_uj"]
    assert (stats["version"], stats["segments"]) == (2, 2)
    assert stats["latency_ms"] == pytest.approx(stats["cycles"] / 800e3 + stats["host_ms"])
    assert stats["samples_per_second"] == pytest.approx(1e3 / stats["latency_ms"])
    assert stats["energy_uj"] == pytest.approx(sum(energy.values()))
    assert stats["power_mw"] == pytest.approx(stats["energy_uj"] / stats["latency_ms"])
    assert energy["leakage"] == pytest.approx(chip["leakage_mw"] * stats["latency_ms"])
    assert energy["host"] == pytest.approx(chip["host.power_mw"] * stats["host_ms"])
    assert stats["area_mm2"] == pytest.approx(sum(stats["area_breakdown_mm2"].values()))
    assert stats["area_mm2"] == chip["area_mm2"]
    assert cimc.json("run", built.program)["host_ms"] == stats["host_ms"]
    assert all(unit in cimc("run", built.program) for unit in ("mW", "mm2", "ms on the host"))


def test_the_host_pays_for_its_step_the_conversions_and_the_crossings(cimc):
    def host_ms(*pairs, batch=1):
        return timed(cimc, with_host_step(), "--batch", batch, *settings(*pairs)).stats["host_ms"]

    assert host_ms(FREE_ARITHMETIC, FREE_MEMORY, "host.crossing_us=500") == pytest.approx(1)
    memory = FREE_ARITHMETIC, FREE_CROSSINGS, "host.gb_per_s=1"
    step, conversions = 4 + 4, 2 * (4 + 1)
    assert host_ms(*memory) == pytest.approx((step + conversions) * ELEMENTS / 1e6, rel=1e-3)
    assert host_ms(*memory, batch=3) == pytest.approx(3 * host_ms(*memory))


def gated(net, x):
    gate = net.op("Softmax", net.op("GlobalAveragePool", x), axis=1)
    return net.op("Mul", x, gate)


def joined(net, x):
    half = net.op("CumSum", net.conv(x, cin=CHANNELS, cout=CHANNELS // 2), net.ints(2))
    return net.op("Concat", half, net.conv(x, cin=CHANNELS, cout=CHANNELS // 2), axis=1)


def cropped(net, x):
    return net.slice(net.op("CumSum", x, net.ints(2)), 2, 0, 4)


def squashed(net, x):
    return net.op("Tanh", net.op("CumSum", x, net.ints(2)))


@pytest.mark.parametrize(
    ("middle", "on_host"),
    [
        (gated, ["Softmax"]),
        (joined, ["CumSum"]),
        (cropped, ["CumSum", "Slice"]),
        (squashed, ["CumSum", "Tanh"]),
    ],
)
def test_a_light_node_runs_where_it_is_cheaper_unless_that_adds_a_rounding(cimc, middle, on_host):
    net = Net(middle.__name__)
    model = net.model(conv(net, middle(net, conv(net, net.input(CHANNELS, SIDE, SIDE)))))
    built = cimc.compile(model, net.samples)
    assert [op["op"] for op in built.stats["host_ops"]] == on_host
    assert built.decibels(net.samples) > 25


def test_a_program_of_format_1_prices_what_it_knows_of_its_host_steps(cimc, root):
    old = cimc.json("run", root / "tests/fixtures/loops-1.cim")
    assert old["host_ms"] > 0 and old["host_ms_is_lower_bound"]
    assert not timed(cimc, with_host_step()).stats["host_ms_is_lower_bound"]


def test_a_model_without_host_steps_costs_the_host_nothing(digital):
    assert digital.stats["host_ms"] == digital.stats["energy_breakdown_uj"]["host"] == 0


def test_the_bound_leaves_out_trips_to_the_host(cimc):
    stats = timed(cimc, with_host_step()).stats
    assert stats["bounds"]["feature_bytes"] == 2 * ELEMENTS
    assert stats["dram_bytes"]["features"] >= 4 * ELEMENTS


def test_the_least_energy_needs_neither_the_least_nor_the_most_sram(cimc):
    net = Net("deep")
    x = net.input(CHANNELS, 128, 128)
    model = cimc.file(net.model(conv(net, conv(net, conv(net, x)))))
    small, middle, huge = (
        timed(cimc, model, "--set", f"sram.kib={kib}").stats["energy_uj"]
        for kib in (2, 64, 1 << 20)
    )
    assert small > middle < huge


def test_diff_shows_area_and_power(cimc, demo):
    a, b = (timed(cimc, demo.model, "--set", f"sram.kib={kib}") for kib in (256, 4096))
    total = cimc.json("diff", a.program, b.program)["total"]
    for key in ("area_mm2", "power_mw"):
        assert total[key]["change"] == pytest.approx(b.stats[key] - a.stats[key]) != 0
    assert "area, mm2" in cimc("diff", a.program, b.program)


def test_run_prices_the_converters_that_it_is_set_to(cimc, analog):
    changed = cimc.json("run", analog.program, "--set", "analog.adc_bits=12")
    chip = cimc.json("targets", "pcm-64", "--set", "analog.adc_bits=12")
    assert changed["area_mm2"] == chip["area_mm2"] > analog.stats["area_mm2"]
    assert changed["energy_uj"] > 2 * analog.stats["energy_uj"]


@pytest.mark.parametrize(
    "setting", ["array.weight_bits=4", "array.input_bits=1", "analog.adc_bits=1"]
)
def test_a_width_can_be_priced_but_not_compiled_for(cimc, demo, setting):
    usual, narrow = (
        cimc.json("targets", "pcm-64", *options)["array"] for options in ([], ["--set", setting])
    )
    assert narrow["activation_pj"] <= usual["activation_pj"]
    options = ["--timing-only", "--target", "pcm-64", "--set", setting, "-o", cimc.path(".cim")]
    assert setting.partition("=")[0] + " is " in cimc.error("compile", demo.model, *options)


def test_settings_that_cannot_reach_a_cost_get_a_warning(cimc):
    (fixed := cimc.path(".toml")).write_text(cimc("targets", "pcm-64", "--set", "energy_pj.cell=1"))
    assert "energy_pj.cell" in cimc.attempt("targets", fixed, "--set", "analog.adc_bits=6").stderr
    assert not cimc.attempt("targets", "pcm-64", "--set", "analog.adc_bits=6").stderr
    other = cimc.attempt("targets", "pcm-64", "--set", "technology.cell=rram")
    assert "[measured_array] is analog pcm" in other.stderr
