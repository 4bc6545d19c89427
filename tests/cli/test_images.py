"""Image files reach a model as they would through Pillow."""

import struct
import zlib

import numpy as np
import pytest
import small_models
from PIL import Image, ImageOps

IMAGENET = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def photograph(width, height, seed=0):
    coarse = np.random.default_rng(seed).integers(0, 256, (7, 9, 3), np.uint8)
    return Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)


def save_images(cimc, images, suffix=".png", **saving):
    (folder := cimc.path("")).mkdir()
    for i, image in enumerate(images):
        image.save(folder / f"{i}{suffix}", **saving)
    return folder


def fed_from_images(cimc, dims, images, *options, kind="float", suffix=".png", **saving):
    """What a model is fed when it runs on images, with the options that it was compiled with."""
    folder = save_images(cimc, images, suffix, **saving)
    (folder / "README.txt").write_text("not a sample")
    (folder / "._0.png").write_text("left by macOS")
    return cimc.compile(small_models.echo(dims, kind), folder, *options).run(folder)["y"]


@pytest.mark.parametrize("suffix", [".png", ".JPG"])
def test_images_are_resized_cropped_and_normalized_as_in_training(cimc, suffix):
    images = [photograph(90, 60), photograph(45, 80, 1), photograph(20, 20, 2)]
    mean, deviation = np.array([0.4, 0.5, 0.6]), np.array([0.2, 0.25, 0.3])
    options = ["--resize", "32", "--mean", "0.4,0.5,0.6", "--std", "0.2,0.25,0.3"]
    got = fed_from_images(cimc, "1, 3, 28, 28", images, *options, suffix=suffix)
    for image, fed, size in zip(images, got, [(48, 32), (32, 56), (32, 32)], strict=True):
        image.save(path := cimc.path(suffix))
        left, top = (size[0] - 28) // 2, (size[1] - 28) // 2
        want = Image.open(path).resize(size, Image.Resampling.BILINEAR)
        want = want.crop((left, top, left + 28, top + 28))
        np.testing.assert_allclose(
            (fed.transpose(1, 2, 0) * deviation + mean) * 255, want, atol=1.01
        )


def test_an_integer_channels_last_input_takes_the_pixels_as_they_are(cimc):
    image = photograph(8, 6)
    got = fed_from_images(cimc, "1, H, W, 3", [image], "--bgr", kind="int64")
    np.testing.assert_array_equal(got[0], np.asarray(image)[..., ::-1])


def test_no_crop_stretches_the_image(cimc):
    image = photograph(40, 10)
    got = fed_from_images(cimc, "1, 3, 8, 8", [image], "--no-crop", "--pixel-scale", "1")
    want = image.resize((8, 8), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(got[0].transpose(1, 2, 0), want, atol=1)


@pytest.mark.parametrize(("dims", "mode"), [("1, 3, 6, 8", "RGB"), ("1, 1, 6, 8", "L")])
def test_images_of_any_mode_get_the_models_channels(cimc, dims, mode):
    images = [photograph(8, 6).convert(m) for m in ("L", "P", "RGBA", "LA", "1")]
    got = fed_from_images(cimc, dims, images, "--pixel-scale", "1")
    want = [np.atleast_3d(image.convert(mode)) for image in images]
    np.testing.assert_allclose(got.transpose(0, 2, 3, 1), want, atol=1)


@pytest.mark.parametrize(("suffix", "kept"), [(".png", 0.5), (".jpg", 0.5), (".jpg", 0)])
def test_a_damaged_image_is_named(cimc, suffix, kept):
    photograph(200, 200).save(path := cimc.path(suffix))
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    model = cimc.file(small_models.echo("1, 3, 6, 5"))
    message = cimc.error("compile", model, "--calib", path, "-o", cimc.path(".cim"))
    assert f"{path.name}: is not a whole JPEG or PNG" in message


def noise(*shape, top=255):
    return np.random.default_rng(0).integers(0, top + 1, shape).astype(np.min_scalar_type(top))


@pytest.mark.parametrize("size", [(13, 17), (31, 29), (100, 47), (24, 640), (1, 1)])
def test_resizing_agrees_with_pillow_even_on_noise(cimc, size):
    image = Image.fromarray(noise(*size, 3))
    got = fed_from_images(cimc, "1, 24, 30, 3", [image], "--no-crop", "--pixel-scale", "1")
    np.testing.assert_allclose(got[0], image.resize((30, 24), Image.Resampling.BILINEAR), atol=1)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_exif_orientation_is_applied(cimc, orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    photograph(12, 8).save(path := cimc.path(suffix), exif=exif)
    built = cimc.compile(small_models.echo("1, H, W, 3"), path, "--pixel-scale", "1")
    np.testing.assert_array_equal(
        built.run(path)["y"][0], ImageOps.exif_transpose(Image.open(path))
    )


@pytest.mark.parametrize(
    ("kind", "options", "scale"),
    [("float", [], 1 / 65535), ("float", ["--pixel-scale", "0.25"], 0.25), ("int64", [], 1)],
)
def test_16_bits_are_kept(cimc, kind, options, scale):
    pixels = noise(6, 8, top=65535)
    got = fed_from_images(cimc, "1, 1, 6, 8", [Image.fromarray(pixels)], *options, kind=kind)
    np.testing.assert_allclose(got[0, 0], pixels * float(scale), rtol=1e-6)


def test_16_bit_colour_is_kept_whatever_its_gamma(cimc):
    def chunk(kind, data):
        return (
            struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))
        )

    pixels = noise(6, 8, 3, top=65535)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    (path := cimc.path(".png")).write_bytes(
        b"\x89PNG\r\n\x1a\n"
        + chunk(b"IHDR", struct.pack(">IIBBBBB", 8, 6, 16, 2, 0, 0, 0))
        + chunk(b"gAMA", struct.pack(">I", 100_000))
        + chunk(b"IDAT", zlib.compress(rows))
        + chunk(b"IEND", b"")
    )
    built = cimc.compile(small_models.echo("1, 6, 8, 3"), path, "--pixel-scale", "1")
    np.testing.assert_array_equal(built.run(path)["y"][0], pixels)


@pytest.mark.parametrize("mode", ["L", "P", "RGB"])
def test_a_transparent_colour_keeps_its_value_through_a_resize(cimc, mode):
    image = Image.fromarray(noise(12, 16, top=3) * 80).convert(mode)
    options = ["1, 6, 8, 3", [image], "--pixel-scale", "1"]
    got = fed_from_images(cimc, *options, transparency=image.getpixel((0, 0)))
    want = image.convert("RGB").resize((8, 6), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(got[0], want, atol=1)


def test_alpha_does_not_weigh_a_resize(cimc):
    image = Image.fromarray(noise(12, 16, 4))
    got = fed_from_images(cimc, "1, 6, 8, 3", [image], "--pixel-scale", "1")
    want = image.convert("RGB").resize((8, 6), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(got[0], want, atol=1)


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_jpeg_with_stray_bytes_is_read(cimc, mode):
    photograph(16, 16).convert(mode).save(path := cimc.path(".jpg"))
    want = np.asarray(Image.open(path).convert("RGB"))
    path.write_bytes(path.read_bytes().replace(b"\xff\xda", b"stray\xff\xda", 1) + b"trailer")
    built = cimc.compile(small_models.echo("1, 16, 16, 3"), path, "--pixel-scale", "1")
    np.testing.assert_allclose(built.run(path)["y"][0], want, atol=1)


@pytest.mark.parametrize("kind", ["PNG", "BMP"])
def test_the_content_decides_the_format_and_not_the_name(cimc, kind):
    photograph(8, 6).save(path := cimc.path("[1]%d.jpg"), kind)
    model = cimc.file(small_models.echo("1, 3, 6, 8"))
    done = cimc.attempt("compile", model, "--calib", path, "-o", cimc.path(".cim"))
    assert ("is not a whole JPEG or PNG" in done.stderr) == (kind == "BMP") == bool(done.returncode)


NORMALIZATIONS = {
    "unit": lambda x: x / 255,
    "raw": lambda x: x,
    "signed": lambda x: x / 127.5 - 1,
    "imagenet": lambda x: (x / 255 - IMAGENET[0]) / IMAGENET[1],
    "caffe": lambda x: x[..., ::-1] - [103.939, 116.779, 123.68],
    "own": lambda x: (x / 255 - [0.6, 0.45, 0.3]) / [0.2, 0.3, 0.1],
}
PIXELS = noise(8, 16, 16, 3)
ARRAYS = {
    "whole": PIXELS,
    "dull": PIXELS // 2 + 50,
    "resized": PIXELS + np.random.default_rng(1).uniform(-0.5, 0.5, PIXELS.shape),
}


@pytest.mark.parametrize("arrays", ARRAYS)
@pytest.mark.parametrize("name", NORMALIZATIONS)
def test_photos_are_normalized_as_the_calibration_arrays_were(cimc, name, arrays):
    def prepared(pixels):
        return NORMALIZATIONS[name](pixels.astype(float)).transpose(0, 3, 1, 2)

    built = cimc.compile(small_models.echo("1, 3, 16, 16"), {"x": prepared(ARRAYS[arrays])})
    photos = save_images(cimc, map(Image.fromarray, PIXELS[:2]))
    if name == "own" and arrays != "whole":
        assert "--mean" in cimc.error("run", built.program, "--input", photos)
    else:
        np.testing.assert_allclose(built.run(photos)["y"], prepared(PIXELS[:2]), atol=1e-4)


def test_a_given_normalization_is_never_replaced(cimc):
    arrays = {"x": NORMALIZATIONS["imagenet"](PIXELS)}
    built = cimc.compile(small_models.echo("1, 16, 16, 3"), arrays, "--mean", "0")
    got = built.run(save_images(cimc, [Image.fromarray(PIXELS[0])]))["y"]
    np.testing.assert_allclose(got, PIXELS[:1] / 255, atol=1e-6)
