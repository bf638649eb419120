"""Reading masks and boxes, in the forms in which people store them."""

import io
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from target_sets import load, shadows, squares, write_pairs
from torchvision import tv_tensors

from faa import InputError


def jpeg(mask):
    file = io.BytesIO()
    Image.fromarray(mask).save(file, "JPEG")
    return Image.open(file)


def with_palette(mask):
    picture = Image.fromarray(mask).convert("P")
    picture.putpalette([9, 9, 9, 200, 0, 0])
    return picture


MASKS = {
    "tensor": lambda mask: torch.tensor(mask).long(),
    "ToTensor": lambda mask: torch.tensor(mask)[None] / 255,
    "wrapped": tv_tensors.Mask,
    "bool": lambda mask: mask > 0,
    "bilevel": lambda mask: Image.fromarray(mask > 0),
    "white": lambda mask: Image.fromarray(255 * mask),
    "16 bits": lambda mask: Image.fromarray(mask.astype(np.uint16) * 1000),
    "palette": with_palette,
    "colours": lambda mask: Image.fromarray(mask[..., None] * np.uint8([128, 64, 0])),
    "transparent": lambda mask: Image.fromarray(mask[..., None] * np.uint8([0, 0, 0, 255])),
    "planes": lambda mask: torch.tensor(np.stack([mask == 0, mask == 1])),
    "JPEG": lambda mask: jpeg(255 * mask),
    "larger": lambda mask: mask.repeat(3, 0).repeat(3, 1),
    "in a dict": lambda mask: {"mask": mask, "id": 7},
}


@pytest.mark.parametrize("form", MASKS)
def test_every_form_of_a_mask_gives_the_same_ids(form):
    pairs = shadows(6)
    data = load([(image, MASKS[form](mask)) for image, mask in pairs])
    assert np.array_equal(data.train.targets.values, [mask for _, mask in pairs])


def test_a_hugging_face_segmentation_set_gives_its_training_split():
    rows = [{"image": Image.fromarray(image), "annotation": Image.fromarray(mask)} for image, mask in shadows(9)]
    assert np.array_equal(load({"train": rows[:6], "test": rows[6:]}).train.targets.values, [m for _, m in shadows(6)])


def test_boxes_of_one_size_and_number_differ_by_their_positions():
    image = squares(1)[0][0]
    corners = [[left, 4, left + 8, 12] for left in range(0, 24, 4)]
    targets = load([(image, {"boxes": [box]}) for box in corners]).train.targets
    assert (32 * targets.values[:, 0, :4]).tolist() == corners


def test_wrapped_boxes_of_any_format_equal_plain_corners():
    items = squares(8)

    def wrapped(target):
        corner, other = 2 * target["boxes"][:, :2], 2 * target["boxes"][:, 2:]
        boxes = tv_tensors.BoundingBoxes(torch.cat([corner, other - corner], 1), format="XYWH", canvas_size=(64, 64))
        return boxes, target["labels"]

    plain = load(items).train.targets
    assert plain.classes == ("background", "0", "1")
    assert np.array_equal(
        load([(image, *wrapped(target)) for image, target in items]).train.targets.values, plain.values
    )


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (lambda mask: mask[:16], "doesn't fit its image"),
        (lambda mask: 0 * mask, "the same everywhere"),
        (lambda mask: np.random.default_rng(0).random(mask.shape) + 1, "different values"),
        (lambda mask: torch.ones(3, 4), "may be boxes"),
        (lambda mask: {"boxes": [[20, 20, 5, 5]]}, "not left, top, right and bottom"),
        (lambda mask: {"boxes": [[0.1, 0.1, 0.5, 0.5]]}, "not left, top, right and bottom"),
        (lambda mask: torch.tensor([[1, 2, 9, 9]]), "may be boxes"),
        (lambda mask: {"bbox": [[1, 2, 9, 9]], "category": [3]}, "format of the Dataset's bbox"),
        (lambda mask: {"boxes": [[20, 20, 90, 90]]}, "far outside"),
        (lambda mask: [{"bbox": [1, 2, 3, 4]}], "BoundingBoxes"),
        (lambda mask: float("nan"), "NaN"),
    ],
)
def test_targets_that_cant_be_read_are_named(target, message):
    with pytest.raises(InputError, match=message):
        load([(image, target(mask)) for image, mask in shadows(6)])


def test_masks_are_found_by_stem_and_held_out_folders_are_left_out():
    pairs = shadows(8)
    write_pairs(pairs, "bmp")
    for number in range(8):
        folder = Path("images", "train" if number < 6 else "test")
        folder.mkdir(exist_ok=True)
        Path(f"images/{number}.png").rename(folder / f"{number}.png")
    Path("masks").rename("images/masks")
    assert np.array_equal(load("images", masks="images/masks").train.targets.values, [mask for _, mask in pairs[:6]])


def test_masks_may_lie_beside_their_images():
    write_pairs(shadows(4), "bmp")
    for mask in Path("masks").iterdir():
        mask.rename(Path("images", mask.name))
    with pytest.raises(InputError, match="pass --only"):
        load("images", masks="images")
    assert np.array_equal(load("images", masks="images", only="*.png").train.targets.values, [m for _, m in shadows(4)])


def test_a_missing_or_broken_mask_is_named_or_skipped():
    pairs = shadows(6)
    write_pairs(pairs)
    Path("masks/1.png").write_bytes(b"no picture")
    with pytest.raises(InputError, match=r"1\.png: not an image"):
        load("images", masks="masks")
    Path("masks/0.png").unlink()
    with pytest.raises(InputError, match=r"0\.png: no mask in masks"):
        load("images", masks="masks")
    kept = load("images", masks="masks", skip_broken=True).train
    assert np.array_equal(kept.targets.values, [mask for _, mask in pairs[2:]])
