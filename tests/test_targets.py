"""Masks, boxes, key points and videos, in `PolicyTransform` and in albumentations."""

import os
import pickle
from collections import UserDict

import numpy as np
import pytest
import torch
from conftest import GPUS, photo
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from torchvision import tv_tensors
from torchvision.ops import masks_to_boxes
from torchvision.transforms.v2 import functional as F
from torchvision.tv_tensors import BoundingBoxes, BoundingBoxFormat, KeyPoints, Mask, Video

from faa import InputError, Policy, PolicyTransform, Step, to_albumentations
from faa.augment.operations import OPERATIONS

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
import albumentations as A

GEOMETRIC = [name for name, operation in OPERATIONS.items() if operation.geometry]
SIZE = (48, 64)
KINDS = {
    "PIL": F.to_pil_image,
    "array": lambda image: image.permute(1, 2, 0).numpy(),
    "uint8": lambda image: image,
    "float": lambda image: tv_tensors.Image(image / 255),
    "gradient": lambda image: (image / 255).requires_grad_(),
    "video": lambda image: Video(image.expand(2, -1, -1, -1)),
}


def policy_of(*ops, magnitude=1.0, sign=None, fill="reflect"):
    steps = [Step(op=op, p=1, magnitude=magnitude, sign=sign if OPERATIONS[op].signed else None) for op in ops]
    return Policy(fill=fill, sub_policies=[steps])


def painted(box, size=SIZE):
    """A red rectangle on black, and its mask. The grey of a border has green too."""
    left, top, right, bottom = box
    mask = torch.zeros(size, dtype=torch.uint8)
    mask[top:bottom, left:right] = 7
    return torch.stack([255 * (mask > 0), 0 * mask, 0 * mask]).byte(), mask


def redness(image):
    if isinstance(image, Image.Image | np.ndarray):
        image = F.to_image(image)
    image = F.to_dtype(image.detach().as_subclass(torch.Tensor).cpu(), scale=True).reshape(-1, *image.shape[-3:])[-1]
    return image[0] - image[1]


def near(one, other):
    """Whether each pixel of one mask is within a pixel of the other's."""
    grown = [torch.nn.functional.max_pool2d(each[None].float(), 3, 1, 1)[0] > 0 for each in (one, other)]
    return not (one & ~grown[1]).any() and not (other & ~grown[0]).any()


@pytest.mark.parametrize("device", ["cpu", *GPUS])
@pytest.mark.parametrize("op", GEOMETRIC)
@settings(max_examples=40)
@given(
    kind=st.sampled_from(list(KINDS)),
    size=st.sampled_from([SIZE, (64, 64), (63, 47)]),
    corner=st.tuples(st.integers(14, 20), st.integers(14, 20)),
    magnitude=st.floats(0, 1),
    seed=st.integers(0, 1000),
)
def test_a_painted_rectangle_agrees_with_its_mask_box_and_key_point(device, op, kind, size, corner, magnitude, seed):
    box = [*corner, 34, 40]
    image, mask = painted(box, size)
    torch.manual_seed(seed)
    transform = PolicyTransform(policy_of(op, magnitude=magnitude))
    image = KINDS[kind](image if kind in ("PIL", "array") else image.to(device))
    boxes = BoundingBoxes([box], format="XYXY", canvas_size=size, dtype=torch.float32, device=device)
    centre = KeyPoints([[(box[0] + 33) / 2, (box[1] + 39) / 2]], canvas_size=size, device=device)
    after, (moved_mask, moved_box, point) = transform(image, (Mask(mask, device=device), boxes, centre))
    assert [type(each) for each in (after, moved_mask, moved_box, point)] == [
        type(image),
        Mask,
        BoundingBoxes,
        KeyPoints,
    ]
    assert moved_mask.device == moved_box.device == boxes.device
    shown = redness(after) > 0.5
    assert set(moved_mask.unique().tolist()) <= {0, 7}
    assert near(shown, moved_mask.cpu() == 7)
    if shown.any():
        # Enlarged, a corner comes out round.
        torch.testing.assert_close(
            masks_to_boxes(shown[None]) + torch.tensor([0, 0, 1, 1]), moved_box.cpu().data, atol=1, rtol=0
        )
    if (moved_box[0, :2] > 0).all() and moved_box[0, 2] < size[1] and moved_box[0, 3] < size[0]:
        torch.testing.assert_close(shown.nonzero().float().mean(0).flip(0), point[0].cpu(), atol=1, rtol=0)


@pytest.mark.parametrize("op", OPERATIONS.keys() - GEOMETRIC)
def test_no_other_operation_touches_a_target(op):
    mask = Mask(torch.randint(200, (4, *SIZE)))
    boxes = [BoundingBoxes([[1, 2, 30, 40]], format="XYXY", canvas_size=SIZE)] * 4
    images = torch.rand(4, 3, *SIZE)
    after, *targets = PolicyTransform(policy_of(op))(images, mask, boxes)
    torch.testing.assert_close(targets, [mask, boxes])
    assert torch.equal(after, images) == (op == "SamplePairing")


def affine(**changes):
    return lambda each: F.affine(each, **{"angle": 0, "translate": [0, 0], "scale": 1, "shear": [0, 0]} | changes)


TORCHVISION = {
    "FlipX": F.horizontal_flip,
    "FlipY": F.vertical_flip,
    "Rotate": lambda each: F.rotate(each, 15),
    "TranslateX": affine(translate=[0.225 * 64, 0]),
    "TranslateY": affine(translate=[0, 0.225 * 48]),
    "ShearX": affine(shear=[np.degrees(np.arctan(0.15)), 0]),
    "ShearY": affine(shear=[0, np.degrees(np.arctan(0.15))]),
    "Zoom": affine(scale=1.5**0.5),
}


@pytest.mark.parametrize("format", BoundingBoxFormat)
@pytest.mark.parametrize("op", TORCHVISION)
def test_targets_move_as_in_torchvision(op, format):
    image, mask = painted([20, 15, 40, 30])
    is_rotated = tv_tensors.is_rotated_bounding_format(format)
    values = [[20.0, 15, 20, 10, 10], [25, 15, 6, 14, -20]] if is_rotated else [[20.0, 15, 20, 10], [25, 15, 6, 14]]
    boxes = BoundingBoxes(values, format="XYWHR" if is_rotated else "XYWH", canvas_size=SIZE)
    targets = [
        Mask(mask),
        F.convert_bounding_box_format(boxes, new_format=format),
        KeyPoints([[30.0, 9]], canvas_size=SIZE),
    ]
    _, ours = PolicyTransform(policy_of(op, magnitude=0.5, sign=1, fill="grey"))(image, targets)
    theirs = [TORCHVISION[op](each) for each in targets]
    assert (ours[0] != theirs[0]).sum() <= 2
    assert ours[1].format == format
    assert ((ours[1] - theirs[1] + 180) % 360 - 180).abs().max() < 0.01  # an angle may differ by a whole turn
    torch.testing.assert_close(ours[2], theirs[2], atol=0.2, rtol=0)


def test_a_mirrored_border_has_its_mask_and_is_grey_beside_boxes():
    image, mask = painted([0, 10, 20, 30])
    transform = PolicyTransform(policy_of("TranslateX", "Rotate", "FlipY", sign=1), mask_fill=255)
    after, moved = transform(image, Mask(mask))
    assert near(redness(after) > 0.5, moved == 7)
    assert (moved == 7).sum() > 1.5 * (mask == 7).sum()
    assert moved.max() == 7
    after, moved, boxes = transform(
        image, Mask(mask), BoundingBoxes([[0, 10, 20, 30]], format="XYXY", canvas_size=SIZE)
    )
    assert near(after[1] > 64, moved == 255)
    torch.testing.assert_close(
        masks_to_boxes(moved[None] == 7).long() + torch.tensor([0, 0, 1, 1]), boxes.data, atol=1, rtol=0
    )


def test_what_one_step_has_moved_out_of_the_frame_is_not_in_the_box_after_the_next():
    there, back = (Step(op="TranslateX", p=1, magnitude=20 / 64 / 0.45, sign=sign) for sign in (1, -1))
    boxes = BoundingBoxes([[30, 0, 60, 9], [50, 0, 60, 9]], format="XYXY", canvas_size=SIZE)
    _, moved = PolicyTransform(Policy(sub_policies=[[there, back]]))(photo(64, 48), boxes)
    assert moved.tolist() == [[30, 0, 44, 9], [0, 0, 0, 0]]


def batches():
    image, mask = painted([20, 15, 40, 30])
    box = BoundingBoxes([[20, 15, 40, 30]], format="XYXY", canvas_size=SIZE)
    images, masks = image.expand(12, -1, -1, -1), Mask(mask.expand(12, -1, -1))
    rows = {
        "image": [F.to_pil_image(image)] * 12,
        "mask": [Mask(mask)] * 12,
        "boxes": [box] * 12,
        "id": list(range(12)),
    }
    return {
        "tensors": ((images, masks, [box] * 12), tuple),
        "videos": ((Video(images[:, None].expand(-1, 3, -1, -1, -1)), masks, [box] * 12), tuple),
        "rows": (UserDict(rows), lambda after: (after["image"], after["mask"], after["boxes"])),
        "detection": (
            ([image] * 12, [{"masks": Mask(mask), "boxes": box, "labels": torch.tensor([1])}] * 12),
            lambda after: (after[0], *([target[key] for target in after[1]] for key in ("masks", "boxes"))),
        ),
    }


@pytest.mark.parametrize("kind", batches())
def test_each_row_of_a_batch_has_its_own_draw_and_its_own_targets(kind):
    batch, columns = batches()[kind]
    steps = [[Step(op=op, p=1, magnitude=0.5)] for op in ("Rotate", "TranslateX", "Zoom")]
    images, masks, boxes = columns(PolicyTransform(Policy(sub_policies=steps))(batch))
    assert len({tuple(box.flatten().tolist()) for box in boxes}) > 3
    for image, mask, box in zip(images, masks, boxes, strict=True):
        assert near(redness(image) > 0.5, mask == 7)
        assert (masks_to_boxes(mask[None] == 7) + torch.tensor([0, 0, 1, 1]) - box).abs().max() <= 1.5


@pytest.mark.parametrize("kind", ["PIL", "array", "uint8"])
def test_a_hugging_face_batch_gets_a_draw_for_each_row(kind):
    rows = {"image": [KINDS[kind](F.to_image(photo()).data)] * 32, "label": list(range(32))}
    after = PolicyTransform(policy_of("Cutout"))(rows)
    assert len({np.asarray(image).tobytes() for image in after["image"]}) > 28
    assert after["label"] == rows["label"]


@pytest.mark.parametrize("shape", [(9, 7), (9, 7, 1), (9, 7, 3), (2, 9, 7, 3)])
def test_an_array_comes_back_as_one(shape):
    image = np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)
    transform = PolicyTransform(policy_of("FlipX", "Invert"))
    expected = 255 - np.flip(image, 2 if image.ndim == 4 else 1)
    np.testing.assert_array_equal(transform(image), expected, strict=True)
    np.testing.assert_allclose(transform(image / 255), expected / 255, atol=1e-6, strict=True)


@pytest.mark.parametrize(
    "target",
    [
        Image.new("P", (32, 32)),
        Image.new("RGB", (32, 32)),
        torch.zeros(32, 32, dtype=torch.long),
        torch.zeros(1, 32, 32),
        np.zeros((16, 16), np.uint8),
        torch.tensor([[1.0, 2, 9, 9]]),
        torch.zeros(0, 4),
        [[1, 2, 9, 9], [3, 3, 5, 5]],
        [0.1, 0.2, 0.5, 0.5],
        [{"bbox": [1, 2, 9, 9], "category": 1}],
        {"points": [[3, 4], [5, 6]]},
        {"target": [1, 2, 9, 9]},
        {"labels": torch.zeros(32, 32)},
    ],
)
@pytest.mark.parametrize("kind", ["PIL", "uint8", "float"])
def test_nothing_that_could_be_a_mask_or_boxes_is_left_behind(kind, target):
    with pytest.raises(InputError, match="Wrap it in torchvision's tv_tensors.Mask"):
        PolicyTransform("crop-flip")(KINDS[kind](F.to_image(photo()).data), target)


@pytest.mark.parametrize(
    "label",
    [
        3,
        "cat",
        torch.tensor([0.0, 1, 0, 0]),
        np.array([[2]]),
        [0.1, 0.9],
        {"size": (32, 32)},
        {"y": [3, 1, 4, 1]},
        {"tags": [3, 1, 4, 1]},
        torch.eye(10)[1:2],
        {"input_ids": torch.full((1, 77), 5)},
    ],
)
def test_labels_pass_through(label):
    assert PolicyTransform("crop-flip")(photo(), label)[1] is label


def test_a_target_that_fits_no_image_and_a_scan_of_12_bits_are_refused():
    transform = PolicyTransform("crop-flip")
    with pytest.raises(InputError, match=r"Mask of size \(8, 8\)"):
        transform(photo(), Mask(torch.zeros(8, 8)))
    with pytest.raises(InputError, match="a list with one for each image"):
        transform(torch.rand(2, 3, *SIZE), BoundingBoxes([[0, 0, 4, 4]] * 2, format="XYXY", canvas_size=SIZE))
    with pytest.raises(InputError, match="reach only 4095"):
        transform(Image.fromarray(np.full((8, 8), 4095, np.uint16)))


def composed(seed, compose=A.Compose, **options):
    return compose(
        [to_albumentations(policy_of("Rotate", "TranslateX", "FlipX", magnitude=0.6))],
        bbox_params=A.BboxParams("pascal_voc", label_fields=["names"]),
        keypoint_params=A.KeypointParams("xy"),
        **options | ({} if seed is None else {"seed": seed}),
    )


def test_in_albumentations_all_targets_move_together_and_follow_its_seed():
    image, mask = painted([20, 15, 40, 30])
    sample = {"image": KINDS["array"](image), "mask": mask.numpy(), "masks": mask.numpy()[None], "names": ["a", "b"]}
    sample |= {"bboxes": [[20, 15, 40, 30], [0, 20, 2, 24]], "keypoints": [[29.5, 22]]}
    one, other = composed(1), pickle.loads(pickle.dumps(composed(1)))
    results = [one(**sample) for _ in range(12)]
    for result in results:
        shown = redness(result["image"]) > 0.5
        assert near(shown, torch.from_numpy(result["mask"]) == 7)
        np.testing.assert_array_equal(result["masks"][0], result["mask"])
        np.testing.assert_allclose(
            masks_to_boxes(shown[None])[0] + torch.tensor([0, 0, 1, 1]), result["bboxes"][0], atol=1.1
        )
        np.testing.assert_allclose(shown.nonzero().float().mean(0).flip(0), result["keypoints"][0], atol=0.5)
        np.testing.assert_array_equal(other(**sample)["image"], result["image"])
    assert {tuple(result["names"]) for result in results} == {("a",), ("a", "b")}
    recorded = composed(None, A.ReplayCompose)(**sample)
    np.testing.assert_array_equal(A.ReplayCompose.replay(recorded["replay"], **sample)["mask"], recorded["mask"])


@pytest.mark.parametrize(("op", "theirs"), [("FlipX", A.HorizontalFlip(p=1)), ("FlipY", A.VerticalFlip(p=1))])
def test_a_key_points_angle_turns_as_in_albumentations(op, theirs):
    sample = {"image": np.zeros((*SIZE, 3), np.uint8), "keypoints": [[10, 20, 30, 2]]}
    ours, expected = (
        A.Compose([each], keypoint_params=A.KeypointParams("xyas"))(**sample)["keypoints"]
        for each in (to_albumentations(policy_of(op)), theirs)
    )
    np.testing.assert_allclose(ours, expected, atol=1e-3)
