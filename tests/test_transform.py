import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import photo
from PIL import Image
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms, tv_tensors
from torchvision.transforms import v2
from torchvision.transforms.v2.functional import pil_to_tensor

from faa import InputError, Policy, PolicyTransform, Step
from faa.augment.baselines import _trivial_augment_wide
from faa.augment.operations import OPERATIONS


def only(op, magnitude=1.0, p=1.0, fill="grey"):
    return PolicyTransform(Policy(fill=fill, sub_policies=[[Step(op=op, p=p, magnitude=magnitude)]]))


def test_each_copy_in_a_batch_draws_its_own_sub_policy_coin_and_sign():
    policy = Policy(
        sub_policies=[[Step(op="Brightness", p=0.5, magnitude=5 / 9)], [Step(op="Invert", p=1, magnitude=0)]]
    )
    transform, image = PolicyTransform(policy), torch.full((1, 1, 1), 100, dtype=torch.uint8)
    assert set(transform(image.expand(64, 1, 1, 1)).flatten().tolist()) == {50, 100, 150, 155}
    in_a_batch = transform(image.expand(4000, 1, 1, 1)).flatten().numpy()
    one_by_one = np.array([transform(Image.new("L", (1, 1), 100)).getpixel((0, 0)) for _ in range(4000)])
    for values in (in_a_batch, one_by_one):
        shares = [np.mean(abs(values.astype(int) - value) <= 1) for value in (50, 100, 150, 155)]
        np.testing.assert_allclose(shares, [0.125, 0.25, 0.125, 0.5], atol=0.03)


def test_always_comes_before_the_sub_policy():
    halve, invert = Step(op="Brightness", p=1, magnitude=5 / 9, sign=-1), Step(op="Invert", p=1, magnitude=0)
    transform = PolicyTransform(Policy(always=[invert], sub_policies=[[halve]]))
    assert transform(torch.full((3, 2, 2), 55, dtype=torch.uint8)).unique().tolist() == [100]


class SameImage(Dataset):
    def __init__(self):
        self.transform = only("Cutout")

    def __len__(self):
        return 2

    def __getitem__(self, index):
        return torch.cat([pil_to_tensor(self.transform(photo())) for _ in range(3)])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning", "ignore:This DataLoader will create")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_and_epochs_draw_differently_and_a_seed_repeats_them(start):
    def two_epochs(context):
        torch.manual_seed(7)
        loader = DataLoader(SameImage(), num_workers=2, multiprocessing_context=context)
        return [batch.numpy().tobytes() for _ in range(2) for batch in loader]

    seen = two_epochs(start)
    assert len(set(seen)) == 4
    assert two_epochs("fork") == seen


@pytest.mark.parametrize("op", OPERATIONS)
def test_awkward_images_keep_their_size_channels_and_type(op):
    images = [photo(9, 9, "L"), photo(23, 5), photo(1, 1), photo(1, 4, "L"), Image.new("RGB", (20, 20), (9, 9, 9))]
    for magnitude, fill in [(0, "grey"), (0.5, "reflect"), (1, "grey"), (1, "reflect")]:
        transform = only(op, magnitude, fill=fill)
        for image in images:
            result = transform(image)
            assert (result.size, result.mode) == (image.size, image.mode)
            levels = pil_to_tensor(image)
            for tensor in (levels, levels / 255, levels[None].double() / 255, tv_tensors.Image(levels.half() / 255)):
                result = transform(tensor)
                assert (type(result), result.shape, result.dtype) == (type(tensor), tensor.shape, tensor.dtype)
                assert result.min() >= 0  # also false for NaN
                assert result.max() <= (1 if result.is_floating_point() else 255)


@pytest.mark.parametrize("image", [torch.randn(3, 8, 8), 255 * torch.rand(3, 8, 8), torch.full((3, 2, 2), torch.nan)])
def test_floats_out_of_range_are_told_where_the_transform_belongs(image):
    with pytest.raises(InputError, match="before Normalize"):
        only("Rotate")(image)


@pytest.mark.parametrize(
    "image", [torch.rand(8, 8, 5), torch.rand(8, 8), torch.ones(3, 8, 8).long(), np.zeros((3, 8, 8))]
)
def test_other_inputs_are_refused(image):
    with pytest.raises(InputError, match="PolicyTransform"):
        only("Rotate")(image)


def test_it_works_in_both_kinds_of_compose_and_labels_pass_through():
    expected = 1 - pil_to_tensor(photo()) / 255
    pipeline = v2.Compose([only("Invert"), v2.ToImage(), v2.ToDtype(torch.float32, scale=True)])
    for label in (3, torch.tensor(3)):
        image, passed = pipeline(photo(), label)
        torch.testing.assert_close(image, expected)
        assert passed == 3
    torch.testing.assert_close(transforms.Compose([only("Invert"), transforms.ToTensor()])(photo()), expected)
    torch.testing.assert_close(transforms.Compose([transforms.ToTensor(), only("Invert")])(photo()), expected)


def test_a_dicts_labels_may_come_before_its_images():
    images = torch.rand(2, 3, 4, 4)
    result = only("Invert")({"labels": torch.tensor([1, 0]), "images": images})
    torch.testing.assert_close(result, {"labels": torch.tensor([1, 0]), "images": 1 - images})


def test_trivial_has_torchvisions_operations_and_ranges():
    rows = _trivial_augment_wide(exclude=())
    space = v2.TrivialAugmentWide._AUGMENTATION_SPACE
    assert len(rows) == 31 * len(space)
    to_theirs = {"TranslateX": lambda a: 32 * a, "TranslateY": lambda a: 32 * a, "Posterize": lambda a: 8 - a}
    to_theirs["Solarize"] = lambda a: 1 - a / 256
    for name, (magnitudes, signed) in space.items():
        ours = [step for row in rows for step in row if list(OPERATIONS)[step.operation] == name]
        assert len(ours) == (0 if name == "Identity" else 31)
        if (theirs := magnitudes(31, 32, 32)) is not None:
            np.testing.assert_allclose([to_theirs.get(name, float)(step.amount) for step in ours], theirs, atol=1e-4)
            assert {step.p_negative for step in ours} == {0.5 * signed}


INHERITED = """
import pickle, sys, torch
from PIL import Image
from faa import PolicyTransform

def loaded():
    modules = [module for name, module in sys.modules.items() if name.startswith("faa.augment")]
    return [len(value.signatures) for module in modules for value in vars(module).values() if hasattr(value, "py_func")]

transform = pickle.load(sys.stdin.buffer) if sys.argv[1] == "unpickled" else PolicyTransform("random")
before = loaded()
transform(torch.zeros(500, 3, 8, 9, dtype=torch.uint8))
for mode in ["L", "RGB"] * 200:
    transform(Image.new(mode, (1, 8)))
print(sum(before), sum(loaded()))
"""


@pytest.mark.parametrize("origin", ["new", "unpickled"])
def test_a_transform_has_loaded_every_kernel_that_its_forked_workers_will_call(origin):
    pickled = pickle.dumps(PolicyTransform("random"))
    before, after = subprocess.check_output([sys.executable, "-c", INHERITED, origin], input=pickled).split()
    assert int(before) == int(after) > 0


def test_importing_the_transform_stays_light():
    heavy = "{'ray', 'hyperopt', 'pandas', 'matplotlib', 'timm'}"
    code = f"import sys; from faa import PolicyTransform; print({heavy} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
