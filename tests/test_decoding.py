"""What the model sees, in training, in `predict` and in an exported file."""

import io
import json
import struct
import subprocess
import sys
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from conftest import load, photo, write_folder, write_photos
from PIL import Image, ImageCms

from faa import InputError, evaluate, export_model, predict_files, train_model
from faa.data.decode.decoding import Decoding

with Image.open(Path(__file__).parent / "format_2/new/profile.png") as tagged:
    WIDE_GAMUT = tagged.info["icc_profile"]


def decoded(image, path, **options):
    image.save(path, **options)
    return Decoding(side=16).read(str(path)).astype(int)


def write_arrays(root, make, suffix, count=60):
    """`make(rng, is_defect)` gives an image's array."""
    rng = np.random.default_rng(0)
    for number in range(2 * count):
        file = root / ("good", "defect")[number % 2] / f"{number}.{suffix}"
        file.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(make(rng, number % 2)).save(file)
    return root


def stored_values(path):
    with Image.open(path) as image:
        return np.asarray(image)


def assert_learned_predicted_and_exported(root, dtype, **options):
    import onnxruntime

    run = train_model(root, model="small", epochs=40, device="cpu", **options).run
    assert evaluate(run).sweep[0].accuracy == 1
    predictions = predict_files(run, root)
    assert [row.label for row in predictions] == [Path(row.path).parent.name for row in predictions]
    session = onnxruntime.InferenceSession(export_model(run, "model.onnx").file)
    inputs = np.stack([np.atleast_3d(stored_values(row.path)) for row in predictions]).astype(dtype)
    (probabilities,) = session.run(None, {"images": inputs})
    assert probabilities.max(1) == pytest.approx([row.confidence for row in predictions], abs=0.01)
    return {key: json.loads(value) for key, value in session.get_modelmeta().custom_metadata_map.items()}


@pytest.mark.parametrize(("options", "fit"), [({}, "stretch"), ({"fit": "pad"}, "pad")])
def test_a_defect_at_the_end_of_a_strip_is_seen_everywhere(tmp_path, options, fit):
    def strip(rng, is_defect):
        pixels, left = rng.normal(160, 10, (20, 64, 3)), rng.choice([5, 51])
        pixels[6:14, left : left + 8] -= 120 * is_defect
        return pixels.clip(0, 255).astype(np.uint8)

    about = assert_learned_predicted_and_exported(write_arrays(tmp_path / "set", strip, "png"), np.uint8, **options)
    assert (about["fit"], about["image_size"]) == (fit, 32)


@pytest.mark.parametrize(
    ("fit", "row", "column"),
    [
        ("stretch", [0, 100, 100, 200], [100] * 4),
        ("crop", [100] * 4, [100] * 4),
        ("pad", [0, 100, 100, 200], [128, 100, 128, 128]),
    ],
)
def test_each_fit_keeps_what_it_says(fit, row, column):
    bands = np.repeat(np.array([[0, 100, 100, 200]], np.uint8), 40, axis=1).repeat(40, axis=0)
    pixels = Decoding(side=4, fit=fit).pixels(Image.fromarray(bands))[0]
    assert pixels[1].tolist() == pytest.approx(row, abs=12)
    assert pixels[:, 1].tolist() == pytest.approx(column, abs=12)


def test_twelve_bits_get_one_scale_that_travels_with_the_model(tmp_path):
    def counts(rng, is_defect):
        pixels = rng.normal(rng.uniform(1000, 1400), 12, (24, 24))
        pixels[7:17, 7:17] += 120 * is_defect
        return pixels.astype(np.uint16)

    root = write_arrays(tmp_path / "set", counts, "tif")
    data = load(root)
    values = np.stack([stored_values(root / name) for name in data.train.names])
    assert data.decoding.levels == (values.min(), values.max())
    expected = 255 * (values - values.min()).astype(float) / np.ptp(values)
    assert np.abs(np.asarray(data.train.pixels)[:, 0] - expected).max() <= 0.51
    assert len(set(data.train.duplicates)) == len(data.train)
    assert assert_learned_predicted_and_exported(root, np.float32)["levels"] == [values.min(), values.max()]


def test_neither_test_images_nor_a_hot_pixel_set_the_scale(tmp_path, heard):
    def counts(rng, is_defect):
        pixels = rng.integers(1000, 2001, (24, 24), dtype=np.uint16)
        pixels[0, 0] = 65535
        return pixels

    write_arrays(tmp_path / "set/train", counts, "png", count=5)
    write_arrays(
        tmp_path / "set/test", lambda rng, _: rng.integers(9000, size=(24, 24), dtype=np.uint16), "png", count=2
    )
    assert load(tmp_path / "set", heard).decoding.levels == (1000, 3000)
    assert "1000 to 3000 are clipped in test/" in heard.text


@pytest.mark.parametrize(("dtype", "white"), [(np.int32, 255), (np.uint16, 65535), (np.float32, 255), (np.float32, 1)])
def test_a_deep_file_with_a_usual_range_has_the_pixels_of_its_8_bit_twin(tmp_path, dtype, white):
    def levels(rng, is_defect):
        return rng.integers(20, 230, (12, 12), dtype=np.uint8)

    twin = load(write_arrays(tmp_path / "twin", levels, "png", count=5))
    deep = load(
        write_arrays(tmp_path / "deep", lambda *draw: (levels(*draw) * (white / 255)).astype(dtype), "tif", count=5)
    )
    assert {*deep.train.hashes(), *deep.test.hashes()} == {*twin.train.hashes(), *twin.test.hashes()}


@pytest.mark.parametrize("alpha", [False, True])
def test_twelve_bit_colour_keeps_its_low_byte(alpha):
    values = np.random.default_rng(0).integers(4096, size=(16, 16, 3))
    stored = np.pad(values, ((0, 0), (0, 0), (0, int(alpha))), constant_values=65535).astype(">u2")
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", 16, 16, 16, 6 if alpha else 2, 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.tobytes() for row in stored)),
        b"IEND": b"",
    }
    packed = (
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks.items()
    )
    Path("deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(packed))
    assert (Decoding(side=16).open("deep.png", 32)[0] == values).all()


def test_a_model_of_8_bit_images_does_not_guess_a_12_bit_ones_scale(tmp_path):
    run = train_model(write_folder(tmp_path / "set", {"a": 5, "b": 5}), model="small", epochs=1).run
    Image.fromarray(np.full((12, 12), 3000, np.uint16)).save("deep.png")
    with pytest.raises(InputError, match="deep.png: its values run from 3000 to 3000"):
        predict_files(run, "deep.png")


@pytest.mark.parametrize("suffix", ["tif", "gif", "webp"])
def test_a_file_of_several_pages_stops(tmp_path, suffix):
    root = write_folder(tmp_path / "set", {"a": 3, "b": 3})
    photo().save(root / f"a/stack.{suffix}", save_all=True, append_images=[photo(seed=1), photo(seed=2)])
    with pytest.raises(InputError, match=f"stack.{suffix}: it has 3 pages"):
        load(root)


def test_a_tiff_with_a_fourth_band_stops_and_one_with_a_preview_or_transparency_loads():
    with pytest.raises(ValueError, match="4 bands"):
        decoded(photo(16, 16).convert("RGBX"), "bands.tif")
    plain = decoded(photo(16, 16), "plain.png")
    assert (decoded(photo(16, 16), "preview.tif", save_all=True, append_images=[photo(4, 4)]) == plain).all()
    assert (decoded(photo(16, 16, "RGBA"), "alpha.tif") == plain).all()


@pytest.mark.parametrize("suffix", ["png", "tif", "jpg"])
def test_a_wide_gamut_photo_has_the_pixels_of_its_srgb_twin(suffix):
    red = Image.new("RGB", (16, 16), (200, 50, 40))
    wide = ImageCms.profileToProfile(
        red, ImageCms.createProfile("sRGB"), ImageCms.ImageCmsProfile(io.BytesIO(WIDE_GAMUT))
    )
    assert np.abs(np.asarray(wide, int) - np.asarray(red)).max() > 20
    pixels = decoded(wide, f"wide.{suffix}", icc_profile=WIDE_GAMUT)
    assert pixels.mean((1, 2)).tolist() == pytest.approx([200, 50, 40], abs=3)


def test_a_damaged_or_an_srgb_profile_changes_nothing():
    for profile in (b"scribble" * 30, ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()):
        assert (decoded(photo(16, 16), "tagged.png", icc_profile=profile) == decoded(photo(16, 16), "plain.png")).all()


@pytest.mark.parametrize("mistyped", [False, True])
def test_a_rotated_jpeg_loads_upright_whatever_its_other_tags(mistyped):
    tags = [struct.pack("<HHI4s", 0x0112, 3, 1, b"\6\0\0\0")] + [
        struct.pack("<HHI4s", 0x011B, 2, 4, b"300\0")
    ] * mistyped
    exif = b"Exif\0\0II*\0\x08\0\0\0" + struct.pack("<H", len(tags)) + b"".join(tags) + bytes(4)
    turned = decoded(photo(16, 16).rotate(90), "turned.jpg", exif=exif, dpi=(300, 300), quality=100, subsampling=0)
    assert abs(turned - decoded(photo(16, 16), "upright.png")).max() <= 4


def test_every_image_gets_a_row_or_a_reason(tmp_path, heard):
    root = write_folder(tmp_path / "set", {"a": 5, "b": 5})
    run = train_model(root, model="small", epochs=1).run
    names = ["1.avif", "2.jfif", "3.jp2", "4.tga", "5.JPE"]
    write_photos(root / "a/new", names)
    pillow_heif.from_pillow(photo()).save(root / "a/new/6.heic")
    photo(seed=1).save(root / "a/new/7", "JPEG")
    for other in ("8.dcm", "notes.txt", "LICENSE"):
        (root / "a/new" / other).write_text("no picture")
    predictions = predict_files(run, root / "a/new", progress=heard)
    assert [Path(row.path).name for row in predictions] == [*names, "6.heic", "7"]
    assert "3 file(s) are left out" in heard.text
    data = load(root)
    assert len(data.train) + len(data.test) == 17


@pytest.mark.parametrize(
    ("mode", "colour", "suffix", "expected"),
    [
        ("L", 70, "bmp", [70] * 3),
        ("1", 1, "png", [255] * 3),
        ("P", (10, 20, 30), "png", [10, 20, 30]),
        ("RGBA", (0, 0, 0, 0), "png", [255] * 3),
        ("LA", (0, 51), "png", [204] * 3),
        ("CMYK", (255, 0, 0, 0), "tif", [0, 255, 255]),
    ],
)
def test_every_mode_becomes_rgb_on_white(mode, colour, suffix, expected):
    assert (decoded(Image.new(mode, (40, 23), colour), f"image.{suffix}") == np.reshape(expected, (3, 1, 1))).all()


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_16_bit_ramp_stays_a_ramp(suffix):
    ramp = Image.fromarray((np.arange(256) * 257).astype(np.uint16).reshape(16, 16))
    assert decoded(ramp, f"ramp.{suffix}")[0].flatten().tolist() == list(range(256))


def test_a_jpeg_has_one_signature_at_every_size():
    photo(700, 520).save("large.jpg")
    assert len({Decoding(side=side).read_with_thumbnail("large.jpg")[1] for side in (16, 32, 100, 224)}) == 1


def test_a_value_that_marks_missing_data_does_not_set_the_scale(tmp_path):
    def heights(rng, has_gap):
        values = rng.random((24, 24), np.float32)
        values[: 5 * has_gap] = -9999
        return values

    data = load(write_arrays(tmp_path / "set", heights, "tif", count=10))
    assert data.decoding.levels == pytest.approx((-1, 1), abs=0.01)
    assert len(set(data.train.duplicates)) == len(data.train)


@pytest.mark.parametrize(
    ("dtype", "tags", "cause"),
    [
        (np.uint16, {262: 0}, "white as 0"),
        (np.uint16, {270: "ImageJ=1.54\nimages=40\n"}, "40 pages"),
    ],
)
def test_a_tiff_that_pillow_would_misread_stops(dtype, tags, cause):
    with pytest.raises(ValueError, match=cause):
        decoded(Image.fromarray(np.ones((16, 16), dtype)), "odd.tif", tiffinfo=tags)


def test_one_frame_with_a_glint_does_not_set_the_scale(tmp_path, heard):
    def frame(rng, is_warm):
        return rng.normal(7400 + 60 * is_warm, 25, (64, 64)).astype(np.uint16)

    root = write_arrays(tmp_path / "set/train", frame, "png", count=20).parent
    write_arrays(
        root / "test", lambda rng, is_warm: frame(np.random.default_rng(rng.integers(99)), is_warm), "png", count=2
    )
    clean = load(root).decoding.levels
    glint = frame(np.random.default_rng(1), 0)
    glint[:4, :4] = np.random.default_rng(0).integers(50_000, 65_535, (4, 4))
    Image.fromarray(glint).save(root / "train/good/glint.png")
    assert load(root, heard).decoding.levels == clean
    assert "clipped in train/good/glint.png" in heard.text


def test_white_ink_on_transparency_is_named_as_the_cause(tmp_path):
    root = write_folder(tmp_path / "set", {"a": 3, "b": 3})
    ink = Image.new("RGBA", (24, 24), (255, 255, 255, 0))
    ink.paste((255, 255, 255, 255), (4, 4, 9, 20))
    ink.save(root / "a/ink.png")
    with pytest.raises(InputError, match="ink.png: it is white on transparency.*save it on black"):
        load(root)
    Image.alpha_composite(Image.new("RGBA", ink.size, "black"), ink).save(root / "a/ink.png")
    assert len(load(root).train) == 5


DEEP = np.random.default_rng(0).integers(4096, size=(16, 20, 3)).astype(np.uint16)


def test_sixteen_bit_colour_jpeg_2000_keeps_its_values():
    Path("deep.jp2").write_bytes(imagecodecs.jpeg2k_encode(DEEP, level=0, reversible=True))
    assert (Decoding(side=16).open("deep.jp2", 32).frame == DEEP).all()


@pytest.mark.parametrize(
    ("stored", "options", "upright"),
    [
        (DEEP, {"compression": "lzw"}, DEEP),
        (DEEP.transpose(2, 0, 1), {"planarconfig": "separate", "photometric": "rgb"}, DEEP),
        (DEEP, {"extratags": [(274, "H", 1, 6)]}, np.rot90(DEEP, -1)),
        (DEEP[..., 0].astype(np.int8), {}, DEEP[..., :1].astype(np.int8)),
        (-DEEP[..., 0].astype(np.int16), {"compression": "zlib", "byteorder": ">"}, -DEEP[..., :1].astype(int)),
    ],
)
def test_a_deep_tiff_keeps_its_values(stored, options, upright):
    tifffile.imwrite("deep.tif", stored, **options)
    np.testing.assert_array_equal(Decoding(side=16).open("deep.tif", 32).frame, upright)


def test_a_heic_in_display_p3_with_no_icc_profile_is_refused():
    pillow_heif.from_pillow(photo()).save("p3.heic", save_nclx_profile=True, color_primaries=12)
    with pytest.raises(ValueError, match="wide-gamut"):
        Decoding(side=16).read("p3.heic")


def test_without_the_heic_extra_other_files_load_and_a_heic_file_names_it():
    root = write_folder(Path("set"), {"a": 3, "b": 3})
    pillow_heif.from_pillow(photo()).save(root / "a/phone.heic")
    code = "import sys; sys.modules['pillow_heif'] = None; import faa.__main__"
    out = subprocess.check_output([sys.executable, "-c", code, "inspect", "--dataset", "set", "--json"], text=True)
    (broken,) = json.loads(out)["broken"]
    assert broken["reason"].endswith("pip install 'fast-autoaugment[heic]'")
