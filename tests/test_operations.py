import os
import subprocess
import sys

import numpy as np
import pillow_kernels
import pytest
import torch
from conftest import photo
from PIL import Image, ImageEnhance, ImageFilter, ImageOps
from torchvision.transforms.v2.functional import pil_to_tensor

from faa import Policy, PolicyTransform, Step
from faa.augment.operation_names import OPERATION_NAMES, PAPER_OPERATIONS
from faa.augment.operations import OPERATIONS
from faa.augment.program import Instruction, Program

# The largest difference between our kernels and Pillow's, in levels of 255. Pillow truncates where we round.
TOLERANCE = dict.fromkeys(OPERATIONS, 0) | dict.fromkeys(
    ["ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate", "Zoom", "Rotate90", "Brightness", "AutoContrast"], 1
)
TOLERANCE |= dict.fromkeys(["Color", "Contrast", "Sharpness", "Blur"], 2)
CAMERA = ["Scale", "Hue", "Warmth", "Tint", "Stain", "Gamma", "Blur", "Noise"]
TOLERANCE = TOLERANCE | {op: TOLERANCE[op] or 1 for op in CAMERA}


def program(op, magnitude=1.0, sign=None, fill="grey"):
    return Program.from_steps([(Step(op=op, p=1, magnitude=magnitude, sign=sign),)], fill)


def on_tensor(program, image, chance=None, by_torch=False):
    """Floats that need a gradient take torch's kernels, as all images on a GPU do."""
    chance = program.draw(1) if chance is None else chance
    floats = (pil_to_tensor(image)[None] / 255).requires_grad_(by_torch)
    return (program.on_batch(floats, chance)[0] * 255).round().byte()


def test_the_operations_are_the_papers_sixteen_and_twelve_more():
    assert len(PAPER_OPERATIONS) == 16
    assert list(PAPER_OPERATIONS) == [name for name, operation in OPERATIONS.items() if operation.from_level]
    assert sorted(OPERATION_NAMES) == sorted(OPERATIONS)
    assert set(OPERATIONS) - set(PAPER_OPERATIONS) == {"FlipX", "FlipY", "Rotate90", "Zoom", *CAMERA}


@pytest.mark.parametrize("fill", ["grey", "reflect"])
@pytest.mark.parametrize("op", OPERATIONS)
def test_torch_and_compiled_kernels_agree_with_pillow(op, fill):
    flat = Image.new("RGB", (20, 20), (9, 90, 200))
    # Sides differ by even numbers. Otherwise a quarter turn looks exactly at the frame's edge, which is a tie.
    for image in (photo(), photo(41, 27), photo(30, 20, "L"), photo(3, 71), photo(1, 1), flat):
        for magnitude in (0.13, 0.52, 0.97):
            kernel = program(op, magnitude, fill=fill)
            for chance in kernel.draw(4).split(1):
                _, _, side, u, v = chance.flatten().tolist()
                amount = magnitude * OPERATIONS[op].limit * (-1 if OPERATIONS[op].signed and side < 0.5 else 1)
                expected = pil_to_tensor(pillow_kernels.apply(op, image, amount, u, v, fill)).int()
                compiled = kernel.on_batch(pil_to_tensor(image)[None], chance)[0]
                assert torch.equal(compiled, pil_to_tensor(kernel.on_image(image, chance)))
                assert (compiled - expected).abs().max() <= TOLERANCE[op]
                for by_torch in (False, True):
                    assert (on_tensor(kernel, image, chance, by_torch) - expected).abs().max() <= TOLERANCE[op]


@pytest.mark.parametrize("op", OPERATIONS)
def test_floats_keep_their_precision_and_gradients_flow(op):
    kernel = program(op, 0.6, fill="reflect")
    for images in (torch.rand(5, 3, 19, 19), torch.rand(5, 1, 21, 17)):
        chance = kernel.draw(5)
        learned = images.clone().requires_grad_()
        by_torch = kernel.on_batch(learned, chance)
        torch.testing.assert_close(kernel.on_batch(images, chance), by_torch, atol=2e-5, rtol=0)
        by_torch.sum().backward()
        assert learned.grad.isfinite().all()


EVERY_SHAPE = """
import hashlib, torch
from faa.augment.operations import OPERATIONS
from faa.augment.program import Instruction, Program

torch.manual_seed(0)
for op, kind in OPERATIONS.items():
    for fill in ("grey", "reflect"):
        amounts = (0.4 * kind.limit, (1 + 8 * kind.signed) * kind.limit)
        program = Program([[Instruction.from_amount(op, 1, amount)] for amount in amounts], fill)
        for shape in ((1, 1, 1), (3, 1, 9), (3, 9, 1), (1, 2, 2), (3, 17, 17), (3, 0, 4)):
            images = torch.randint(256, (4, *shape), dtype=torch.uint8)
            print(op, fill, shape, hashlib.sha256(program.on_batch(images, program.draw(4)).numpy()).hexdigest())
"""


def test_compiled_kernels_equal_their_source_run_as_python_which_checks_bounds():
    compiled, plain = (
        subprocess.check_output([sys.executable, "-c", EVERY_SHAPE], env=os.environ | {"NUMBA_DISABLE_JIT": off})
        for off in "01"
    )
    assert compiled.splitlines() == plain.splitlines() != []


@pytest.mark.parametrize("default", [torch.float64, torch.bfloat16])
def test_torchs_default_type_changes_no_pixel(default):
    images, kernel = torch.rand(2, 1, 300, 300), program("Rotate")
    chance = kernel.draw(2)
    expected = kernel.on_batch(images, chance)
    torch.set_default_dtype(default)
    try:
        assert torch.equal(kernel.on_batch(images, chance), expected)
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "scale",
    [lambda levels: levels, lambda levels: levels / 255, lambda levels: (levels / 255).requires_grad_()],
    ids=["uint8", "float", "torch"],
)
@pytest.mark.parametrize("op", sorted(set(OPERATIONS) - {"SamplePairing"}))
def test_a_batch_equals_its_single_images_and_the_input_is_untouched(op, scale):
    images = scale(torch.stack([pil_to_tensor(photo(seed=seed)) for seed in range(6)]))
    before, kernel = images.clone(), program(op, 0.7)
    chance = kernel.draw(len(images))
    batch = kernel.on_batch(images, chance)
    singles = [kernel.on_batch(*pair) for pair in zip(images.split(1), chance.split(1), strict=True)]
    torch.testing.assert_close(batch, torch.cat(singles))
    assert torch.equal(images, before)
    assert not torch.equal(batch, images)


@pytest.mark.parametrize("op", [name for name, operation in OPERATIONS.items() if operation.limit])
def test_an_amount_of_zero_changes_nothing(op):
    """A step of magnitude 0 is skipped, so this goes round that, to the kernels themselves."""
    kernel = Program([[Instruction.from_amount(op, p=1, amount=0)]])
    assert kernel.uses()[0].rate == 1
    images = torch.randint(256, (4, 3, 9, 7), dtype=torch.uint8)
    assert torch.equal(kernel.on_batch(images, kernel.draw(4)), images)
    torch.testing.assert_close(kernel.on_batch(images / 255, kernel.draw(4)), images / 255)


@pytest.mark.parametrize(
    ("op", "magnitude", "sign", "expected"),
    [
        ("Brightness", 1, -1, lambda image: ImageEnhance.Brightness(image).enhance(0.1)),
        ("Contrast", 1, 1, lambda image: ImageEnhance.Contrast(image).enhance(1.9)),
        ("Color", 0.5, -1, lambda image: ImageEnhance.Color(image).enhance(0.55)),
        ("Sharpness", 1, 1, lambda image: ImageEnhance.Sharpness(image).enhance(1.9)),
        ("Solarize", 0.5, None, lambda image: ImageOps.solarize(image, 128)),
        ("Solarize", 1, None, ImageOps.invert),
        ("Posterize", 1, None, lambda image: ImageOps.posterize(image, 4)),
        ("Posterize", 0.1, None, lambda image: ImageOps.posterize(image, 7)),
        ("Rotate", 1, 1, lambda image: image.rotate(30, Image.BILINEAR, fillcolor=(128,) * 3)),
        ("TranslateX", 1, 1, lambda image: image.rotate(0, translate=(9, 0), fillcolor=(128,) * 3)),
        ("TranslateY", 1, -1, lambda image: image.rotate(0, translate=(0, -9), fillcolor=(128,) * 3)),
        ("Zoom", 1, 1, lambda image: image.resize((30, 30), Image.BILINEAR).crop((5, 5, 25, 25))),
        (
            "ShearX",
            1,
            1,
            lambda image: image.transform(
                (20, 20), Image.AFFINE, (1, 0.3, -3, 0, 1, 0), Image.BILINEAR, fillcolor=(128,) * 3
            ),
        ),
        ("Scale", 1, 1, lambda image: image.resize((60, 60), Image.BILINEAR).crop((20, 20, 40, 40))),
        ("Blur", 1, None, lambda image: image.filter(ImageFilter.GaussianBlur(0.8))),
        ("FlipX", 0, None, lambda image: image.transpose(Image.FLIP_LEFT_RIGHT)),
    ],
)
def test_magnitudes_reach_the_documented_values(op, magnitude, sign, expected):
    image = photo(20, 20)
    difference = on_tensor(program(op, magnitude, sign), image).int() - pil_to_tensor(expected(image))
    assert difference.abs().max() <= 2


def test_reflection_mirrors_the_border():
    row = torch.arange(20.0).view(1, 1, 1, 20) / 255
    kernel = program("TranslateX", 1 / 3, 1, "reflect")
    assert (kernel.on_batch(row, kernel.draw(1)) * 255).round().flatten().tolist() == [2, 1, 0, *range(17)]


def test_cutout_reaches_half_the_side():
    kernel = program("Cutout")
    cut = kernel.on_batch(torch.zeros(200, 1, 32, 32), kernel.draw(200))
    areas = (cut == 128 / 255).sum((1, 2, 3))
    assert areas.max() == 16 * 16
    assert areas.min() >= 8 * 8  # centred on a corner


def test_rotate90_turns_one_to_three_times():
    image, kernel = torch.rand(1, 1, 4, 4), program("Rotate90")
    turned = kernel.on_batch(image.expand(900, -1, -1, -1), kernel.draw(900))
    shares = [(turned == image.rot90(turns, (2, 3))).flatten(1).all(1).float().mean() for turns in range(4)]
    np.testing.assert_allclose(shares, [0, 1 / 3, 1 / 3, 1 / 3], atol=0.05)


def test_sample_pairing_blends_in_another_image_and_leaves_a_single_one_alone():
    images, kernel = torch.eye(8).view(8, 1, 1, 8), program("SamplePairing")
    paired = kernel.on_batch(images, kernel.draw(8)).view(8, 8)
    torch.testing.assert_close(paired.diagonal(), torch.full((8,), 0.6))
    torch.testing.assert_close(paired.fill_diagonal_(0).amax(1), torch.full((8,), 0.4))
    assert torch.equal(kernel.on_batch(images[:1], kernel.draw(1)), images[:1])
    chance = kernel.draw(8)
    assert torch.equal(kernel.on_batch(255 * images.byte(), chance), (255 * kernel.on_batch(images, chance)).round())


@pytest.mark.parametrize("size", [(1, 1), (3, 40), (32, 32), (224, 150)])
@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_the_compiled_blur_is_exactly_pillows(size, mode):
    image = Image.fromarray(np.random.default_rng(0).integers(256, size=(*size, 3), dtype=np.uint8)).convert(mode)
    for magnitude in np.linspace(0.01, 1, 25).tolist():
        blurred = PolicyTransform(Policy(sub_policies=[[Step(op="Blur", p=1, magnitude=magnitude)]]))(image)
        deviation = float(np.float32(0.04 * magnitude)) * min(size)
        np.testing.assert_array_equal(blurred, image.filter(ImageFilter.GaussianBlur(deviation)))


def test_threads_share_a_large_batch_and_change_no_pixel(monkeypatch):
    rows = [[Instruction.from_amount(op, 1, kind.limit / 2)] for op, kind in OPERATIONS.items()]
    program = Program([[*first, *second] for first, second in zip(rows, reversed(rows), strict=True)])
    images = torch.randint(256, (90, 3, 112, 112), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
    uniforms = program.draw(len(images), torch.Generator().manual_seed(0))
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        results.append(program.on_batch(images, uniforms))
    assert torch.equal(*results)
    assert not torch.equal(results[0], images)
