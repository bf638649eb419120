"""`--target`, on generated discs, squares and crosses whose camera we know."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from conftest import write_folder
from PIL import Image, ImageDraw

from faa import InputError, Policy, Step, load_policy, predict_files, search_policy, train_model
from faa.adapt.batch_norm import moved_statistics
from faa.adapt.differences import matching_sub_policies
from faa.adapt.matching import energy_distance
from faa.data.images import Images
from faa.models.architecture import Architecture

SEARCH = {"folds": 1, "rounds": 1, "trials": 120, "top": 5, "width": 16, "epochs": 20, "workers": 1, "device": "cpu"}
TRAIN = {"model": "small", "width": 16, "epochs": 40, "device": "cpu"}
SHAPES = ("cross", "disc", "ring")


def shapes(folder, count, size=1.0, gains=(1, 1, 1), only=SHAPES, seed=0):
    rng = np.random.default_rng(seed)
    for name in only:
        Path(folder, name).mkdir(parents=True)
        for number in range(count):
            x, y = 64 + rng.uniform(-6, 6, 2)
            reach = size * rng.uniform(20, 26)
            image = Image.fromarray(rng.integers(130, 170, (4, 4, 3), np.uint8)).resize((128, 128), Image.BICUBIC)
            draw, ink = ImageDraw.Draw(image), tuple(rng.integers(20, 70, 3).tolist())
            box = (x - reach, y - reach, x + reach, y + reach)
            if name == "cross":
                draw.line((x - reach, y, x + reach, y), ink, int(reach / 2))
                draw.line((x, y - reach, x, y + reach), ink, int(reach / 2))
            else:
                draw.ellipse(box, ink if name == "disc" else None, ink, int(reach / 3))
            pixels = np.asarray(image.resize((32, 32), Image.BICUBIC)) * np.array(gains) + rng.normal(0, 4, (32, 32, 3))
            Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(Path(folder, name, f"{number}.png"))
    return Path(folder)


def accuracy(run, folder):
    return np.mean([Path(each.path).parent.name == each.label for each in predict_files(run, folder)])


def matched(policy, op):
    return np.mean(
        [step.magnitude * step.sign for steps in policy.sub_policies for step in steps if step.op == op and step.sign]
        or 0
    )


def test_the_energy_distance_is_twice_the_distance_between_less_those_within():
    assert energy_distance(torch.tensor([[0.0], [2]]), torch.tensor([[5.0], [8]])) == 2 * 5.5 - 2 - 3


def test_a_planted_colour_cast_is_found_and_named():
    policy = search_policy(shapes("set", 50), target=shapes("there", 10, gains=(1.35, 1, 0.74), seed=1), **SEARCH)
    assert matched(policy, "Warmth") == pytest.approx(np.log2(1.35 / 0.74) / 1.5, abs=0.2)
    assert abs(matched(policy, "Scale")) < 0.15
    assert policy.provenance["target"]["differences"].endswith("are: warmer (more red, less blue).")
    assert {step.op for steps in policy.sub_policies for step in steps if step.sign} <= {"Warmth", "Scale", "Sharpness"}


def test_a_grey_target_is_found_and_named():
    for file in shapes("there", 10, seed=1).glob("*/*"):
        Image.open(file).convert("L").save(file)
    policy = search_policy(shapes("set", 50), target="there", **SEARCH)
    assert matched(policy, "Color") < -0.7
    assert policy.provenance["target"]["differences"].endswith("are: less colourful.")


def test_a_planted_change_of_scale_is_found_and_pays_there(heard):
    shapes("there", 10, size=2, seed=1)
    policy = search_policy(shapes("set", 50), target="there", out="p.json", run="search", progress=heard, **SEARCH)
    assert 3 ** matched(policy, "Scale") == pytest.approx(2, rel=0.2)
    assert "closer, by about" in heard.text
    assert "closer, by about" in Path("search/report.html").read_text()

    unseen = shapes("unseen", 30, size=2, seed=2)
    trained = train_model(policy="p.json", progress=heard, **TRAIN)
    # Whether so distant a target gives its statistics depends on rounding.
    assert "statistics come from 30 target images" in heard.text or "no statistics from the target" in heard.text
    assert accuracy(trained, unseen) > 0.9
    assert accuracy(trained, shapes("home", 30, seed=3)) > 0.9
    assert accuracy(train_model("set", **TRAIN), unseen) < 0.75
    assert load_policy(trained.run / "policy.json").provenance["target"]["source"] == "../../there"

    shutil.rmtree("there")
    train_model(policy="p.json", progress=heard, **TRAIN | {"epochs": 1})
    assert "The policy's target images are not at" in heard.text


def test_a_target_like_the_training_images_changes_little():
    policy = search_policy(shapes("set", 50), target=shapes("there", 10, seed=1), **SEARCH)
    assert policy.provenance["target"]["differences"] == "The target's images look much like the training images."


def test_a_model_takes_half_of_its_statistics_from_a_target_that_costs_it_nothing(heard):
    train_model(shapes("set", 50), target=shapes("there", 10, seed=1), progress=heard, **TRAIN)
    assert "50% of BatchNorm's statistics come from 30 target images" in heard.text


def test_a_target_of_one_class_does_not_turn_the_model_against_that_class():
    trained = train_model(shapes("set", 50), target=shapes("there", 30, only=["disc"], seed=1), seed=1, **TRAIN)
    assert accuracy(trained, shapes("unseen", 30, seed=2)) > 0.95


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "nowhere"}, "There is no file or folder nowhere"),
        ({"target": "set/a"}, "has 6 image"),
        ({"target": "set", "preset": "paper"}, "--target has an objective of its own"),
        ({"always": "Rotate"}, "--always takes FlipX, FlipY, Rotate90, and not Rotate"),
        ({"always": "FlipX", "exclude": "flipx"}, "in both --always and --exclude"),
    ],
)
def test_bad_input_stops_before_any_work(options, message):
    write_folder(Path("set"), {"a": 6, "b": 6})
    with pytest.raises(InputError, match=message):
        search_policy("set", **options)
    assert not Path("runs").exists()


def test_batch_norm_moves_by_the_stated_share_of_all_target_images_however_large():
    model = Architecture(model="small", width=4, classes=2, channels=3, image_size=224, stride=4).build().eval()
    target = Images(
        np.arange(0, 256, 8, dtype=np.uint8).reshape(32, 1, 1, 1) * np.ones((3, 224, 224), np.uint8), np.zeros(32, int)
    )
    first = next(name for name, layer in model.named_modules() if isinstance(layer, torch.nn.BatchNorm2d))
    inputs = []
    with (
        model.get_submodule(first).register_forward_pre_hook(lambda _, given: inputs.append(given[0])),
        torch.no_grad(),
    ):
        model(target.tensors(torch.device("cpu"))[0])
    moved = moved_statistics(model, target, 0.5).get_submodule(first)
    torch.testing.assert_close(moved.running_mean, inputs[0].mean((0, 2, 3)) / 2, atol=1e-4, rtol=1e-3)


def test_the_report_draws_the_matching_steps_without_those_that_follow():
    match = (Step(op="Scale", p=1, magnitude=0.2, sign=1), Step(op="Blur", p=0.9, magnitude=0.3))
    searched = (Step(op="Invert", p=1, magnitude=0), Step(op="Noise", p=1, magnitude=1))
    assert matching_sub_policies(Policy(sub_policies=(match + searched, searched))) == (match,)
