"""Each setting is declared once, and reaches the flags, the signatures and a run's identity."""

import inspect
import json
import pickle
from pathlib import Path

import pytest
import torch
from conftest import write_folder
from torch import nn
from torchvision.datasets import ImageFolder

import faa as api
from faa.commands import settings as commands
from faa.commands.settings import CompareSettings, SearchSettings, TrainSettings
from faa.settings import PYTHON_ONLY

COMMANDS = [
    ("search", api.search_policy, SearchSettings),
    ("train", api.train_model, TrainSettings),
    ("compare", api.compare_policy, CompareSettings),
    ("eval", api.evaluate, commands.EvaluateSettings),
    ("predict", api.predict_files, commands.PredictSettings),
    ("export", api.export_model, commands.ExportSettings),
]


@pytest.mark.parametrize(("command", "function", "settings"), COMMANDS)
def test_every_setting_is_a_documented_keyword_and_a_flag(faa, monkeypatch, command, function, settings):
    monkeypatch.setenv("COLUMNS", "400")
    shown = " ".join(faa(command, "--help")[1].replace("│", " ").split())
    parameters = inspect.signature(function).parameters
    assert set(parameters) == set(settings.model_fields)
    for name, field in settings.model_fields.items():
        assert field.description and f"{name}: {field.description}" in function.__doc__
        assert parameters[name].default is inspect.Parameter.empty or parameters[name].default == field.default
        assert (field.description[:30] in shown) == (PYTHON_ONLY not in field.metadata), name


def test_the_documented_arguments_keep_their_places():
    def positional(function):
        parameters = inspect.signature(function).parameters.values()
        return " ".join(parameter.name for parameter in parameters if parameter.kind == parameter.POSITIONAL_OR_KEYWORD)

    expected = ["dataset", "dataset policy", "dataset policy", "run betas", "run paths beta", "run out format beta"]
    assert [positional(function) for _, function, _ in COMMANDS] == expected


def test_a_new_setting_is_part_of_the_identity_and_a_place_is_not():
    class WithMixup(TrainSettings):
        mixup: float = 0

    assert WithMixup(mixup=0.2).identity() != WithMixup().identity()
    assert TrainSettings(run="a", device="cpu", data_dir="b").identity() == TrainSettings().identity()
    assert SearchSettings(dataset="a", workers=2, out="b").identity() == SearchSettings(dataset="c").identity()


def test_a_preset_alone_selects_the_published_settings_and_a_flag_beats_it():
    search = SearchSettings(dataset="cifar10", preset="paper")
    assert (search.folds, search.rounds, search.trials, search.top, search.subset) == (5, 2, 200, 10, 4000)
    assert (search.network.name, search.slice, search.objective) == ("wrn-40-2", None, "mean-loss")
    assert (search.recipe(4000).epochs, search.method.measures_symmetries) == (200, False)
    assert SearchSettings(dataset="cifar10", preset="paper", slice=64).slice == 64
    assert (TrainSettings(preset="paper").loss, TrainSettings(preset="paper").hold_out) == ("weights", 0)


@pytest.mark.parametrize(
    ("options", "images", "expected"),
    [
        ({"model": "small"}, 4000, ("sgd", 100, 64, 0.04, 1e-3)),
        ({}, 1000, ("sgd", 100, 64, 0.04, 1e-3)),
        ({}, 50_000, ("sgd", 100, 512, 0.04, 7 / 9700)),
        ({"epochs": 10}, 50_000, ("sgd", 10, 64, 0.04, 7 / 7810)),
        ({"epochs": 200}, 12_406, ("sgd", 200, 256, 0.04, 7 / 9600)),
        ({"epochs": 200, "batch_size": 500}, 50_000, ("sgd", 200, 500, 0.04, 7 / 20_000)),
        ({"model": "wrn-28-10"}, 4000, ("sgd", 200, 128, 0.1, 2e-4)),
        ({"preset": "paper"}, 4000, ("sgd", 100, 128, 0.1, 5e-4)),
        ({"model": lambda classes: None}, 4000, ("sgd", 100, 128, 0.1, 5e-4)),
        ({"model": "resnet50"}, 4000, ("adamw", 100, 64, 1e-3, 0.02)),
        ({"pretrained": True, "model": "resnet18"}, 4000, ("adamw", 4, 64, 1.5e-3, 0.02)),
        ({"pretrained": True, "model": "resnet18"}, 400, ("adamw", 40, 50, 1.5e-3, 0.02)),
        ({"pretrained": True, "model": "tf_efficientnet_b0"}, 40_000, ("adamw", 3, 64, 1.5e-3, 0.02)),
        ({"pretrained": True, "model": "resnet50_gn"}, 2000, ("adamw", 5, 32, 5e-5, 0.02)),
        ({"pretrained": True, "model": "convnext_tiny"}, 40, ("adamw", 50, 16, 5e-5, 0.02)),
        ({"lr": 0.3, "weight_decay": 0, "preset": "paper"}, 4000, ("sgd", 100, 128, 0.3, 0)),
    ],
)
def test_each_network_gets_the_recipe_of_the_manual(options, images, expected):
    recipe = TrainSettings(**options).recipe(images)
    assert (recipe.optimiser, recipe.epochs, recipe.batch_size, recipe.learning_rate, recipe.weight_decay) == expected


def test_the_recipes_flags_reach_the_optimiser_and_make_another_run(faa, monkeypatch):
    steps, step = [], torch.optim.SGD.step
    monkeypatch.setattr(torch.optim.SGD, "step", lambda self: steps.append(dict(self.param_groups[0])) or step(self))
    command = [
        "train",
        "--dataset",
        "digits",
        "--subset",
        200,
        "--model",
        "small",
        "--width",
        2,
        "--epochs",
        5,
        "--json",
    ]
    first = json.loads(faa(*command, "--lr", 0.02, "--batch-size", 10, "--weight-decay", 0.005)[1])["run"]
    assert (len(steps), steps[0]["weight_decay"]) == (100, 0.005)
    # The schedule rises for 3% of the steps and then falls, and each step takes the rate at its middle.
    rates = [steps[number]["lr"] / 0.02 for number in (0, 2, 3, 99)]
    assert rates == pytest.approx([0.5 / 3, 2.5 / 3, 96.5 / 97, 0.5 / 97])
    assert json.loads(faa(*command, "--lr", 0.02, "--batch-size", 10)[1])["run"] != first


def test_what_train_model_returns_stands_for_its_run_its_network_and_its_test_images(tmp_path):
    def build(classes):
        return nn.Sequential(nn.Flatten(), nn.Linear(3 * 12 * 12, classes))

    root = write_folder(tmp_path / "set", {"a": 10, "b": 10})
    result = api.train_model(ImageFolder(root), model=build, epochs=5, run="run", progress=None)
    evaluation, predictions = api.evaluate(result, torch.zeros(1)), api.predict_files(result, root.glob("a/*"))
    assert repr(result) == "TrainResult(run='run', classes=[a, b], beta=0.0)"
    assert repr(evaluation).startswith("Evaluation(beta=0, balanced_accuracy=1.000, accuracy=1.000, test_images=4")
    assert ([row.label for row in predictions], repr(predictions)[-9:]) == (["a"] * 10, "… 7 more]")
    assert api.export_model(result, "m.pt2").file == Path("m.pt2")
    assert api.load_model(result).state_dict().keys() == result.model.state_dict().keys()
    assert repr(api.load_policy("cifar10")) == "Policy(sub_policies=100, always=['FlipX'], fill='reflect')"


def test_settings_that_resolve_to_the_same_training_reuse_its_run(heard):
    options = {"model": "small", "width": 2, "epochs": 1, "subset": 60, "run": "run", "progress": heard}
    api.train_model("digits", exclude=None, device=torch.device("cpu"), **options)
    api.train_model("digits", exclude={"Invert"}, lr=0.04, **options)
    assert "already finished" in heard.text
    with pytest.raises(api.InputError, match="differs in: recipe"):
        api.train_model("digits", lr=0.1, **options)


def test_a_training_that_failed_before_any_work_leaves_its_folder_free():
    options = {"model": "small", "width": 2, "subset": 60, "run": "run"}
    with pytest.raises(api.InputError, match="no time to train"):
        api.train_model("digits", "cifar10", time_budget=0.01, **options)
    api.train_model("digits", epochs=1, **options)
    assert not Path("run/policy.json").exists()


def test_a_result_can_be_pickled_whatever_built_its_network():
    result = api.train_model(
        "digits", model=lambda classes: nn.Sequential(nn.Flatten(), nn.Linear(192, classes)), epochs=1
    )
    assert pickle.loads(pickle.dumps(result)).run == result.run
