"""Data as users have it gives the same results as a plain .npz."""

import os
import subprocess

import numpy as np
import onnx
import pytest
import small_models
from small_models import uniform

X = uniform(12, 3, 6, 5)


@pytest.fixture(scope="module")
def echo(session_cimc):
    return session_cimc.compile(small_models.echo("1, 3, 6, 5"), {"x": X})


def save_each(folder, name, save, arrays=X):
    for i, array in enumerate(arrays):
        path = folder / name.format(i)
        path.parent.mkdir(parents=True, exist_ok=True)
        save(path, array)


def save_pb(path, array, name=""):
    onnx.save_tensor(onnx.numpy_helper.from_array(array, name), path)


def save_test_data(path, array):
    save_pb(path, array[None])
    save_pb(path.with_name("output_0.pb"), np.zeros(7, np.float32))


def save_typed_pb(path, array):
    onnx.save_tensor(onnx.helper.make_tensor("x", 1, array.shape, array.ravel().tolist()), path)


FORMS = {
    "compressed.npz": lambda p: np.savez_compressed(p, x=X),
    "any_key.npz": lambda p: np.savez(p, X),
    "beside_labels.npz": lambda p: np.savez(p, images=X, labels=np.arange(12), names=["a"] * 12),
    "float64.npy": lambda p: np.save(p, X.astype(np.float64)),
    "big_endian.npy": lambda p: np.save(p, X.astype(">f4")),
    "fortran.npy": lambda p: np.save(p, np.asfortranarray(X)),
    "fortran.npz": lambda p: np.savez_compressed(p, x=np.asfortranarray(X)),
    "stacked.npy": lambda p: np.save(p, X[:, None]),
    "all.pb": lambda p: save_pb(p, X),
    "typed.pb": lambda p: save_typed_pb(p, X),
    "without_batch_axis": lambda p: save_each(p, "sample{}.npy", np.save),
    "chunks": lambda p: save_each(p, "{}.npz", np.savez, np.split(X, [5, 5, 6])),
    "onnx_test_data": lambda p: save_each(p, "test_data_set_{}/input_0.pb", save_test_data),
}


@pytest.mark.parametrize("name", FORMS)
def test_each_form_gives_the_same_samples_in_order(echo, tmp_path, name):
    FORMS[name](tmp_path / name)
    np.testing.assert_array_equal(echo.run(tmp_path / name)["y"], X)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": X[:, :, :4]}, "[12, 3, 4, 5], but the input 'x' is [1, 3, 6, 5]"),
        ({"x": X.transpose(0, 2, 3, 1)}, "transpose"),
        ({"x": X[:0]}, "no samples"),
        ({"x": np.where(np.arange(12).reshape(-1, 1, 1, 1) == 7, np.nan, X)}, "sample 7 of 'x'"),
        ({"x": X.astype(np.complex64)}, "<c8"),
        ({"x": np.array([X[0], None], object)}, "|O"),
        ({"a": X, "b": X}, "no array named 'x'"),
    ],
)
def test_wrong_arrays_are_refused_with_the_cause(cimc, echo, arrays, words):
    message = cimc.error("run", echo.program, "--input", data := cimc.file(arrays))
    assert words in message
    assert data.name in message


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".pb"])
def test_a_file_that_is_cut_short_is_refused(cimc, echo, suffix):
    path = cimc.path(suffix)
    {".npy": np.save, ".npz": np.savez, ".pb": save_pb}[suffix](path, X)
    path.write_bytes(path.read_bytes()[:-40])
    assert path.name in cimc.error("run", echo.program, "--input", path)


def test_a_flipped_bit_in_an_archive_is_refused(cimc, echo):
    data = bytearray((path := cimc.file({"x": X})).read_bytes())
    data[data.index(X.tobytes()) + 400] ^= 1
    path.write_bytes(data)
    assert "CRC" in cimc.error("run", echo.program, "--input", path)


def test_an_integer_input_takes_only_its_own_numbers(cimc):
    whole = np.arange(12.0).reshape(2, 2, 3)
    built = cimc.compile(small_models.echo("1, 2, 3", "int64"), {"x": whole})
    np.testing.assert_array_equal(built.run({"x": whole})["y"], whole)
    assert "not int64" in cimc.error("run", built.program, "--input", cimc.file({"x": whole / 2}))


def test_several_inputs_come_by_name_or_by_number(cimc, tmp_path):
    arrays = {"a": X, "b": uniform(12, 4, 4, 3)}
    built = cimc.compile(small_models.two_inputs(), arrays)
    want = built.assert_exact(arrays)["y"]
    for number, (name, array) in enumerate(arrays.items()):
        save_each(tmp_path / "npy", f"{{}}/{name}.npy", np.save, array)
        save_each(tmp_path / "pb", f"test_data_set_{{}}/input_{number}.pb", save_pb, array)
    for folder in ("npy", "pb"):
        np.testing.assert_array_equal(built.run(tmp_path / folder)["y"], want)
    uneven = cimc.file(arrays | {"a": X[:3]})
    assert "3 samples for 'a' but 12 for 'b'" in cimc.error("run", built.program, "--input", uneven)


def test_a_fixed_batch_takes_any_number_of_samples(cimc, tmp_path):
    built = cimc.compile(small_models.conv("4, 3, 6, 5"), {"x": X[:7]})
    want = built.assert_exact({"x": X})["y"]
    save_each(tmp_path / "each", "{}.npy", np.save, X[:9])
    np.testing.assert_array_equal(built.run(tmp_path / "each")["y"], want[:9])
    np.testing.assert_array_equal(built.run({"x": X.reshape(3, 4, 3, 6, 5)})["y"], want)


def test_dynamic_dimensions_come_from_the_data_or_from_shape(cimc):
    model = small_models.conv("N, 3, H, W")
    from_data = cimc.compile(model, {"x": X})
    assert from_data.assert_exact({"x": X})["y"].shape == (12, 4, 4, 3)
    for shape in ("x=1,3,6,5", "1,3,6,5"):
        given = cimc.compile(model, None, "--timing-only", "--shape", shape)
        assert given.stats["macs"] == from_data.stats["macs"]
    command = ["compile", from_data.source, "--timing-only", "-o", cimc.path(".cim")]
    assert "--shape" in cimc.error(*command)
    assert 'name one of ["x"]' in cimc.error(*command, "--shape", "z=1,3,6,5")


def test_outputs_whose_shapes_vary_are_kept_apart(cimc):
    model = small_models.parse("g (float[1, 3] x) => (int64[2, ?] y) { y = NonZero(x) }")
    x = np.array([[1, 0, 1], [0, 0, 0], [0, 1, 0]], np.float32)
    outputs = cimc.compile(model, {"x": x}).run({"x": x})
    assert {k: v[1].tolist() for k, v in outputs.items()} == {"y/0": [0, 2], "y/1": [], "y/2": [1]}


def test_one_output_may_go_to_an_npy(cimc, echo):
    cimc("run", echo.program, "--input", cimc.file({"x": X}), "-o", out := cimc.path(".npy"))
    np.testing.assert_array_equal(np.load(out), X)


def test_memory_does_not_grow_with_the_samples(cimc):
    built = cimc.compile(small_models.echo("1, 256, 256"), {"x": uniform(1, 256, 256)})

    def peak_mib(count):
        # The file is sparse, and never in our memory: a child starts with its parent's peak.
        data = cimc.path(".npy")
        np.lib.format.open_memmap(data, "w+", np.float32, (count, 256, 256))
        run = ["run", built.program, "--input", data, "-o", cimc.path(".npz"), "--threads", "2"]
        child = subprocess.Popen([cimc.binary, *run], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        return usage.ru_maxrss / 1024

    assert peak_mib(1000) < peak_mib(10) + 50  # Inputs and outputs are 250 MiB each.
