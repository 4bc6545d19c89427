"""Offsets, masks, wide ranges and whole numbers keep their meaning, and compile says how well."""

import numpy as np
import pytest
from net import PAD1, Net, host_ops
from onnx import TensorProto

CALIB, TEST = 128, 32
MASKED = -5000
CASES = {}


class Ranged(Net):
    def given(self, data, name="x", dtype=np.float32):
        self.input(*data.shape[1:], name=name, dtype=dtype)
        self.samples[name] = np.asarray(data, dtype)
        return name

    def normal(self, *dims):
        return self.rng.standard_normal((CALIB + TEST, *dims))

    def mlp(self, x, cin, cout):
        return self.dense(self.op("Relu", self.dense(x, cin, 32)), 32, cout)

    def cnn(self, x, cin, cout, **last):
        hidden = self.op("Relu", self.conv(x, (3, 3), cin=cin, cout=16, pads=PAD1))
        return self.conv(hidden, cin=16, cout=cout, **last)

    def standardise(self, x, mean, deviation):
        return self.op("Div", self.op("Sub", x, self.const(mean)), self.const(deviation))

    def restore(self, x, mean, deviation):
        return self.op("Add", self.op("Mul", x, self.const(deviation)), self.const(mean))

    def split(self, count=CALIB):
        return (
            {name: x[part] for name, x in self.samples.items()}
            for part in (np.s_[:count], np.s_[CALIB:])
        )


def case(*on_host):
    """`on_host` are the operators that may run there."""

    def register(build):
        CASES[build.__name__] = (build, set(on_host))
        return build

    return register


MEAN, DEVIATION = np.array([101325, 288, 48.1]), np.array([500, 3, 0.05])
MEANS, DEVIATIONS = MEAN[:, None, None], DEVIATION[:, None, None]


@case()
def standardised_inputs(n):
    return n.mlp(n.standardise(n.given(n.normal(3) * DEVIATION + MEAN), MEAN, DEVIATION), 3, 4)


@case()
def standardised_by_the_first_weights(n):
    weights = n.weights(8, 3).T / DEVIATION[:, None]
    x = n.op(
        "Gemm", n.given(n.normal(3) * DEVIATION + MEAN), n.const(weights), n.const(-MEAN @ weights)
    )
    return n.dense(n.op("Relu", x), 8)


@case()
def slices_of_an_offset_input(n):
    x = n.given(n.normal(3, 12, 12) * DEVIATIONS + MEANS)
    parts = [n.standardise(n.slice(x, 1, c, c + 1), MEAN[c], DEVIATION[c]) for c in (2, 0)]
    return n.cnn(n.op("Concat", *parts, axis=1), 2, 4)


@case()
def pooled_and_cropped_before_standardising(n):
    x = n.slice(n.given(n.normal(3, 26, 24) * DEVIATIONS + MEANS), 2, 1, 25)
    x = n.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    x = n.op("AveragePool", x, kernel_shape=[2, 2], pads=[1, 1, 0, 0])
    x = n.op("Resize", x, "", n.const([1, 1, 2, 2]), mode="linear")
    return n.cnn(n.standardise(x, MEANS, DEVIATIONS), 3, 4)


@case("Sub")
def a_mean_for_each_pixel(n):
    climate = n.rng.uniform(220, 310, (2, 12, 12))
    return n.cnn(n.op("Sub", n.given(n.normal(2, 12, 12) + climate), n.const(climate)), 2, 4)


@case()
def restored_outputs(n):
    return n.restore(n.cnn(n.given(n.normal(3, 48, 48)), 3, 3), MEANS, DEVIATIONS)


@case()
def restored_vector(n):
    return n.restore(n.mlp(n.given(n.normal(8)), 8, 3), MEAN, DEVIATION)


@case()
def slices_of_an_offset_output(n):
    y = n.restore(n.cnn(n.given(n.normal(3, 64, 64)), 3, 3), MEANS, DEVIATIONS)
    return [n.slice(y, 1, 0, 1), n.slice(n.slice(y, 1, 1, 3), 2, 2, 62)]


@case()
def upsampled_offset_output(n):
    y = n.op("DepthToSpace", n.cnn(n.given(n.normal(3, 32, 32)), 3, 12), blocksize=2)
    return n.restore(y, MEANS, DEVIATIONS)


@case()
def a_forecast_adds_to_its_input(n):
    x = n.given(n.normal(3, 40, 40) * DEVIATIONS + MEANS)
    change = n.op("Mul", n.cnn(n.standardise(x, MEANS, DEVIATIONS), 3, 3), n.const(DEVIATIONS))
    return n.op("Max", n.op("Add", x, change), x)


@case()
def a_bounded_output_far_from_zero(n):
    return n.restore(n.op("Tanh", n.cnn(n.given(n.normal(3, 64, 64)), 3, 2)), 1013, 20)


@case("Sub", "Mul", "Add")
def masked_scores(n):
    illegal = n.op("Sub", n.const(1), n.given(n.normal(10) > -0.5, "mask"))
    return n.op("Add", n.mlp(n.given(n.normal(16)), 16, 10), n.op("Mul", illegal, n.const(-1e9)))


def additive_mask(n, value):
    hidden = np.arange(10) >= n.rng.integers(2, 11, (CALIB + TEST, 1))
    mask = n.given(np.where(hidden, value, 0), "mask")
    return n.op("Add", n.mlp(n.given(n.normal(16)), 16, 10), mask)


@case("Add", "Softmax")
def minus_infinity_in_an_input(n):
    return n.op("Softmax", additive_mask(n, -np.inf))


@case("Add", "Softmax")
def the_lowest_float_in_an_input(n):
    return n.op("Softmax", additive_mask(n, np.finfo(np.float32).min))


@case("Add", "Softmax")
def a_finite_mask_in_an_input(n):
    return n.op("Softmax", additive_mask(n, -1e4))


@case("Add")
def a_mask_input_that_reaches_the_output(n):
    return additive_mask(n, -1e9)


@case("Add")
def minus_infinity_in_the_output(n):
    return additive_mask(n, -np.inf)


@case("Add", "Softmax")
def minus_infinity_in_a_constant(n):
    mask = n.const(np.where(np.arange(10) % 3, 0, -np.inf))
    return n.op("Softmax", n.op("Add", n.mlp(n.given(n.normal(16)), 16, 10), mask))


@case("Mul", "Add", "GlobalMaxPool", "Flatten")
def a_maximum_over_unmasked_points(n):
    x = n.conv(n.given(n.normal(4, 1, 24)), cout=16)
    x = n.op("Add", x, n.op("Mul", n.given(n.normal(1, 1, 24) > 0.5, "mask"), n.const(-1e9)))
    return n.dense(n.op("Flatten", n.op("GlobalMaxPool", x)), 16)


@case("Log", "Add", "Softmax")
def the_logarithm_of_a_mask(n):
    legal = n.given((n.normal(10) > 0) | (np.arange(10) == 0), "legal")
    return n.op("Softmax", n.op("Add", n.mlp(n.given(n.normal(16)), 16, 10), n.op("Log", legal)))


@case("Min")
def a_mask_as_a_ceiling(n):
    ceiling = n.given(np.where(n.normal(10) > -0.5, 1e9, -1e9), "ceiling")
    return n.op("Min", n.mlp(n.given(n.normal(16)), 16, 10), ceiling)


@case()
def a_mask_before_a_sigmoid(n):
    return n.dense(n.op("Sigmoid", additive_mask(n, -1e9)), 10)


@case()
def a_mask_before_an_unbounded_function(n):
    return n.dense(n.op("HardSwish", additive_mask(n, -1e9)), 10)


@case("Sub", "Mul", "Add")
def a_mild_mask_by_a_positive_factor(n):
    illegal = n.op("Sub", n.given(n.normal(10) > -0.5, "mask"), n.const(1))
    return n.op("Add", n.mlp(n.given(n.normal(16)), 16, 10), n.op("Mul", illegal, n.const(6000)))


def masked_by_a_bias(n, value):
    bias = n.const(np.where(np.arange(10) % 3, n.rng.standard_normal(10), value))
    return n.op("Softmax", n.op("Gemm", n.given(n.normal(16)), n.const(n.weights(10, 16).T), bias))


@case("Add", "Softmax")
def a_mask_in_a_bias(n):
    return masked_by_a_bias(n, -1e9)


@case("Add", "Softmax")
def minus_infinity_in_a_bias(n):
    return masked_by_a_bias(n, -np.inf)


@case("Sigmoid", "Log")
def probabilities_and_their_logarithms(n):
    scores = n.op("Sigmoid", n.cnn(n.given(n.normal(3, 16, 16)), 3, 4, gain=4))
    return [scores, n.op("Log", scores)]


@case("Exp", "ReduceSum", "Div")
def a_softmax_in_pieces(n):
    powers = n.op("Exp", n.cnn(n.given(n.normal(3, 32, 32)), 3, 8, gain=4))
    return n.op("Div", powers, n.op("ReduceSum", powers, n.ints([1])))


@case("Exp", "ReduceSum", "Add", "Div")
def a_softmax_with_an_epsilon(n):
    powers = n.op("Exp", n.cnn(n.given(n.normal(3, 32, 32)), 3, 8, gain=4))
    total = n.op("Add", n.op("ReduceSum", powers, n.ints([1])), n.const(1e-9))
    return n.op("Div", powers, total)


@case("Exp", "Split", "Add", "Div")
def one_exponential_over_two(n):
    a, b = n.ops("Split", 2, n.op("Exp", n.cnn(n.given(n.normal(3, 32, 32)), 3, 4, gain=4)), axis=1)
    return n.op("Div", a, n.op("Add", a, b))


@case("Add", "Log")
def a_logarithm_of_counts(n):
    x = n.op("Add", n.given(np.floor(np.exp(2 * n.normal(8) + 3))), n.const(1))
    return n.mlp(n.op("Log", x), 8, 4)


@case("Max", "Log", "Mul")
def decibels_of_a_spectrum(n):
    x = n.op("Max", n.given(np.exp(3 * n.normal(1, 16, 16))), n.const(1e-10))
    return n.cnn(n.op("Mul", n.op("Log", x), n.const(0.3)), 1, 4)


@case("Div")
def a_ratio_of_wide_inputs(n):
    size = np.exp(2 * n.normal(8))
    return n.mlp(n.op("Div", n.given(size * n.normal(8)), n.given(size, "size")), 8, 4)


@case("Cast", "MaxPool", "Add")
def pooled_ids(n):
    x = n.given(n.rng.integers(0, 5000, (CALIB + TEST, 1, 8, 8)), dtype=np.int32)
    x = n.op("MaxPool", n.op("Cast", x, to=TensorProto.FLOAT), kernel_shape=[2, 2])
    return n.op("Cast", n.op("Add", x, n.const(1)), to=TensorProto.INT64)


@case("Slice", "Relu", "Cast", "Gather", "Reshape", "Concat")
def an_index_among_the_features(n):
    x = n.given(np.hstack([n.rng.integers(0, 900, (CALIB + TEST, 1)), n.normal(4)]))
    index = n.op("Cast", n.op("Relu", n.slice(x, 1, 0, 1)), to=TensorProto.INT64)
    row = n.reshape(n.op("Gather", n.const(n.rng.standard_normal((900, 4))), index), 1, 4)
    return n.mlp(n.op("Concat", row, n.slice(x, 1, 1, 5), axis=1), 8, 4)


def variation(want, got):
    """Decibels of each channel's variance over its noise. Masks and integers must be kept."""
    if want.dtype.kind != "f":
        return np.inf if np.array_equal(want, got) else -np.inf
    masked = want < MASKED
    assert (got[masked] < MASKED).all() and np.isfinite(got[~masked]).all()
    signal, other = (np.ma.array(x, np.float64, mask=masked) for x in (want, got))
    axes = (0, *range(2, want.ndim))
    variance = signal.var(axes)
    noise = ((signal - other) ** 2).mean(axes)
    return -10 * np.log10((noise / np.maximum(variance, 1e-6 * variance.max())).mean())


def built_from(name):
    net = Ranged(name)
    return net.model(CASES[name][0](net)), net


@pytest.mark.parametrize("name", CASES)
def test_the_numbers_keep_their_meaning(cimc, name):
    model, net = built_from(name)
    calibration, test = net.split()
    built = cimc.compile(model, calibration)
    got, exported = built.run(test), cimc.reference(built.exported, test)
    assert set(host_ops(built)) <= CASES[name][1]
    for output, want in cimc.reference(model, test).items():
        np.testing.assert_array_equal(got[output], exported[output])
        found, said = variation(want, got[output]), built.stats["output_variation_db"].get(output)
        assert found >= 25
        assert abs(min(said or np.inf, 45) - min(found, 45)) < 10


@pytest.mark.parametrize("span", [(60_000, 100_000), (220, 310)])
def test_an_offset_for_each_pixel_of_an_output_hides_no_noise(cimc, span):
    n = Ranged("pressure")
    climate = n.rng.uniform(*span, (4, 8, 8))
    model = n.model(n.op("Add", n.conv(n.given(n.normal(4, 8, 8)), cout=4), n.const(climate)))
    calibration, test = n.split()
    built = cimc.compile(model, calibration)
    (want,), (got,) = cimc.reference(model, test).values(), built.run(test).values()
    found, (said,) = (
        variation(want - climate, got - climate),
        built.stats["output_variation_db"].values(),
    )
    assert found > 30 and abs(said - found) < 6
    assert "poor" in compile_with_warnings(cimc, model, calibration, "--strict").stdout


def test_a_flag_that_picks_a_large_number_is_exact(cimc):
    n = Ranged("no data")
    valid = n.given(n.normal(10) > -0.5, "valid")
    filler = n.op("Mul", n.op("Sub", n.const(1), valid), n.const(9999))
    model = n.model(n.op("Add", n.op("Mul", n.dense(n.given(n.normal(16)), 16, 10), valid), filler))
    calibration, test = n.split()
    (want,) = cimc.reference(model, test).values()
    (got,) = cimc.compile(model, calibration).run(test).values()
    assert np.abs(got - want).max() < 0.3


def test_every_size_of_an_output_offset_keeps_the_variation(cimc):
    for mean in (300, 600, 1000, 2000):
        n = Ranged("offset")
        model = n.model(n.restore(n.dense(n.given(n.normal(16)), 16, 16), mean, 1))
        calibration, test = n.split(32)
        (want,) = cimc.reference(model, test).values()
        assert variation(want, *cimc.compile(model, calibration).run(test).values()) > 32


def test_compile_says_what_it_did(cimc):
    model, net = built_from("a_logarithm_of_counts")
    calibration = cimc.file(next(net.split()))
    stats = cimc.compile(model, calibration).stats
    assert {"for": "Log_1", "remedy": "float on the host"} in stats["remedies"]
    assert "rounding left" in stats["host_ops"][0]["reason"]
    model, net = built_from("standardised_inputs")
    text = cimc(
        "compile",
        cimc.file(model),
        "--calib",
        cimc.file(next(net.split())),
        "-o",
        cimc.path(".cim"),
    )
    assert "codes from an offset for x" in text and "32 held-out samples" in text


def test_an_offset_is_mended_with_too_few_samples_to_centre_it(cimc):
    model, net = built_from("standardised_inputs")
    calibration, _ = net.split(4)
    assert cimc.compile(model, calibration).decibels(calibration) > 30


def test_a_mask_that_calibration_never_saw_still_masks(cimc):
    model, net = built_from("masked_scores")
    calibration, test = net.split()
    calibration["mask"] = np.ones_like(calibration["mask"])
    (want,), (got,) = (
        cimc.reference(model, test).values(),
        cimc.compile(model, calibration).run(test).values(),
    )
    assert variation(want, got) >= 25


def compile_with_warnings(cimc, model, calibration, *options):
    done = cimc.attempt(
        "compile",
        cimc.file(model),
        "--calib",
        cimc.file(calibration),
        "-o",
        cimc.path(".cim"),
        *options,
    )
    assert done.returncode == 0, done.stderr
    return done


def test_a_collapse_without_a_remedy_names_its_layer(cimc):
    model, net = built_from("a_logarithm_of_counts")
    done = compile_with_warnings(cimc, model, next(net.split()), "--strict")
    assert "warning" in done.stderr and "Add_0" in done.stderr and "no remedy" in done.stderr


def test_nan_from_a_finite_model_is_an_error(cimc):
    n = Ranged("nan")
    x = n.conv(n.given(np.exp(6 * n.normal(4, 48, 48))), group=4, gain=1)
    n.graph.node[-1].input.pop()  # Without a bias, small inputs round to a result of exactly 0.
    model = n.model(n.op("Div", x, n.op("ReduceL1", x, axes=[1])))
    error = cimc.error(
        "compile", cimc.file(model), "--calib", cimc.file(next(n.split())), "-o", cimc.path(".cim")
    )
    assert "NaN where the float model is finite" in error


def test_noise_that_only_builds_up_changes_nothing(cimc):
    n = Ranged("deep")
    x = n.given(n.normal(16, 6, 6))
    for _ in range(40):
        x = n.op("Tanh", n.conv(x, cin=16, cout=16, gain=2))
    stats = cimc.compile(n.model(x), next(n.split())).stats
    assert max(stats["output_variation_db"].values()) < 20
    assert not stats["host_ops"] and not stats["remedies"]


def test_the_figures_come_from_samples_that_set_no_scale(cimc):
    n = Ranged("held out")
    model = n.model(n.conv(n.given(n.normal(4, 6, 6))))
    calibration, _ = n.split(8)
    calibration["x"][-2:] *= 10
    built = cimc.compile(model, calibration)
    assert built.stats["held_out_samples"] == 2
    assert max(built.stats["output_snr_db"].values()) < 6
    assert built.decibels({"x": calibration["x"][-2:]}) > 30  # The final scales cover them.


def test_few_samples_get_a_warning_and_one_an_optimistic_figure(cimc):
    n = Ranged("few")
    model = n.model(n.conv(n.given(n.normal(4, 6, 6))))
    one, seven, eight = (compile_with_warnings(cimc, model, next(n.split(k))) for k in (1, 7, 8))
    assert "optimistic" in one.stdout and "optimistic" not in seven.stdout
    assert "only 7 calibration samples" in seven.stderr and not eight.stderr


def test_samples_beyond_those_that_are_kept_set_the_scales_too(cimc):
    n = Ranged("many")
    model = n.model(n.dense(n.given(n.normal(4)), 4))
    x = n.rng.standard_normal((1100, 4), np.float32)
    x[-1] *= 20
    assert cimc.compile(model, {"x": x}).decibels({"x": x[-1:]}) > 30
