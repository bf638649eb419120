import os
import shutil
import struct
import zlib

import numpy as np
import pytest
from conftest import load, photo, write_folder

from faa import InputError, train_model
from faa.data import images
from faa.data.decode import cache


def test_only_new_and_changed_files_are_decoded_again(tmp_path, monkeypatch):
    root, decoded, decode = write_folder(tmp_path / "set", {"a": 5, "b": 5}), [], cache.read_in_parallel
    monkeypatch.setattr(cache, "read_in_parallel", lambda read, paths: decoded.extend(paths) or decode(read, paths))
    first = load(root)
    assert load(root).train.fingerprint() == first.train.fingerprint()
    assert len(decoded) == 10

    file, pixels = root / first.train.names[0], np.asarray(first.train.pixels)
    status = file.stat()
    photo(12, 12).save(file)
    os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (np.asarray(load(root).train.pixels)[0] == np.asarray(photo(12, 12)).transpose(2, 0, 1)).all()
    assert decoded[10:] == [str(file)]
    assert (np.asarray(first.train.pixels) == pixels).all()  # a run that is under way keeps its images


def test_a_deleted_photo_leaves_the_cache_at_every_size_and_one_that_is_only_left_out_stays(tmp_path):
    root = write_folder(tmp_path / "set", {"a": 5, "b": 5})
    sizes = [load(root, image_size=side).train for side in (12, 9)]
    name = sizes[0].names[0]
    photo(12, 12).save(root / name)
    secrets = [np.asarray(train.pixels)[0].tobytes()[:99] for train in (*sizes, load(root).train)]

    def cached():
        content = b"".join(file.read_bytes() for file in (tmp_path / "cache").rglob("*.sqlite*"))
        return [secret in content for secret in secrets]

    load(root, only=f"!{name}")
    assert cached() == [True] * 3
    (root / name).unlink()
    load(root)
    assert cached() == [False] * 3


def test_clearing_the_cache_keeps_the_record_of_the_split_and_all_other_files(tmp_path, faa):
    load(write_folder(tmp_path / "set", {"a": 5, "b": 5}))
    (tmp_path / "cache/datasets/mine.sqlite").touch()
    assert faa("clear-cache")[0] == 0
    assert sorted(file.name[-11:] for file in (tmp_path / "cache/datasets").iterdir()) == ["-split.json", "mine.sqlite"]


def test_streaming_from_the_cache_trains_the_same_weights(tmp_path, monkeypatch):
    root = write_folder(tmp_path / "set", {"a": 50, "b": 50})
    train_model(root, model="small", epochs=2, run="memory", device="cpu")
    monkeypatch.setattr(images, "IN_MEMORY", 0)
    assert isinstance(load(root).train.loaded().pixels, cache.Cached)
    train_model(root, model="small", epochs=2, run="stream", device="cpu")
    assert (tmp_path / "memory/model.safetensors").read_bytes() == (tmp_path / "stream/model.safetensors").read_bytes()


def test_a_damaged_cache_is_named(tmp_path):
    root = write_folder(tmp_path / "set", {"a": 5, "b": 5})
    load(root).train.pixels.file.write_bytes(b"scribble" * 100)
    with pytest.raises(InputError, match=r"sqlite.*Delete it"):
        load(root)


def test_an_image_stays_on_its_side_of_the_drawn_split_as_others_come_and_go(tmp_path):
    root = write_folder(tmp_path / "set", {"a": 20, "b": 20})
    before = load(root)
    write_folder(root / "a", {"0-new": 40}, seed=1)
    shutil.copy(root / before.test.names[0], root / "a/0-copy.png")
    (root / before.train.names[0]).unlink()
    after = load(root, image_size=8)
    assert set(after.test.names) > {*before.test.names, "a/0-copy.png"}
    assert set(after.train.names) > set(before.train.names[1:])


def test_mixed_sizes_shapes_and_formats_all_load(tmp_path):
    write_folder(tmp_path / "set", {"a": 2, "b": 2})
    for seed, name in enumerate(["x.JPG", "x.jpeg", "x.webp", "x.tif", "x.bmp", "x.ppm"]):
        photo(9 + 20 * seed, 70 - 9 * seed, seed=seed).save(tmp_path / "set/a" / name)
    photo().save(tmp_path / "set/a/really-a-png.jpg", "PNG")
    data = load(tmp_path / "set")
    assert len(data.train) + len(data.test) == 11


def test_an_image_past_the_pixel_limit_is_refused_by_its_header_alone(tmp_path):
    root = write_folder(tmp_path / "set", {"a": 2, "b": 2})
    content = (root / "a/0.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", 20_000, 20_000) + content[24:29]
    (root / "a/huge.png").write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(InputError, match=r"huge\.png: over the limit of 178,956,970 pixels"):
        load(root)
