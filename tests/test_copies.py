"""Near copies are found, and look-alikes are not."""

import io

import numpy as np
import pytest
from conftest import photo
from PIL import Image, ImageEnhance

from faa.data.decode.perceptual_hashes import phashes_of, thumbnail_of
from faa.data.duplicates import similarity
from faa.data.duplicates.sets import find_sets


def saved(image, quality=85):
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=quality)
    return Image.open(buffer).convert("RGB")


def variants(image):
    return [
        image,
        saved(image),
        saved(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)),
        image.transpose(Image.Transpose.ROTATE_90),
        saved(ImageEnhance.Brightness(image).enhance(1.1)),
        Image.fromarray(np.roll(image, 1, axis=0)),
        image.resize((45, 51)),
    ]


def sets_of(images, labels=None):
    labels = np.zeros(len(images), int) if labels is None else np.array(labels)
    return find_sets(phashes_of([thumbnail_of(image) for image in images]), labels).duplicates


def assert_sets(found, size):
    """Each `size` images in a row are one set."""
    assert (found.reshape(-1, size) == found[::size, None]).all()
    assert len(set(found)) == len(found) // size


@pytest.mark.parametrize("exhaustive", [4000, 300])
def test_the_variants_of_each_picture_are_one_set(monkeypatch, exhaustive):
    monkeypatch.setattr(similarity, "_EXHAUSTIVE", exhaustive)
    monkeypatch.setattr(similarity, "_IMAGES_PER_CELL", 40)
    assert_sets(sets_of([variant for seed in range(120) for variant in variants(photo(seed=seed))]), 7)


def test_a_set_may_be_far_larger_than_an_images_list_of_neighbours():
    def frames(seed):
        return [saved(image, quality) for image in variants(photo(64, 64, seed=seed))[:6] for quality in range(80, 90)]

    assert_sets(sets_of([frame for seed in range(11) for frame in frames(seed)]), 60)


@pytest.mark.parametrize("count", [12, 200])
@pytest.mark.parametrize("noise", [1, 12])
def test_parts_under_a_fixed_camera_are_look_alikes_and_a_copy_among_them_is_found(count, noise):
    rng, part = np.random.default_rng(0), np.asarray(photo(), float)
    images = [
        Image.fromarray((part + rng.normal(0, 3 * noise, part.shape)).clip(0, 255).astype(np.uint8))
        for _ in range(count)
    ]
    images.append(images[0].transpose(Image.Transpose.FLIP_TOP_BOTTOM))
    found = sets_of(images, np.arange(count + 1) % 2)
    assert (len(set(found)), found[0]) == (count, found[-1])


@pytest.mark.parametrize("count", [10, 30, 60])
@pytest.mark.parametrize("noise", [3, 12])
def test_one_class_of_look_alikes_is_no_set_of_copies(count, noise):
    pixels = np.random.default_rng(0).normal(80, noise, (2 * count, 24, 24))
    pixels[count:, 7:17, 7:17] += 120
    images = [Image.fromarray(image) for image in pixels.clip(0, 255).astype(np.uint8)]
    assert np.bincount(sets_of(images, np.repeat([0, 1], count))).max() <= 3


def test_flat_images_are_copies_only_if_they_are_equal():
    rng = np.random.default_rng(0)
    sea = [Image.fromarray(rng.normal((30, 60, 90), 1, (64, 64, 3)).astype(np.uint8)) for _ in range(50)]
    plain = [Image.new("RGB", (20, 20), (level, 0, 0)) for level in (0, 10, 200, 200)]
    assert len(set(sets_of(sea + plain))) == 53


def test_the_order_of_the_images_changes_nothing():
    images = [variant for seed in range(20) for variant in variants(photo(seed=seed))]
    assert (sets_of(images) == sets_of(images[::-1])[::-1]).all()
