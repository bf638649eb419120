import json
from pathlib import Path

import numpy as np
import pytest
from conftest import write_folder, write_photos
from PIL import Image

from faa import Policy, Step, compare_policy, save_policy
from faa.evaluation.comparison import chance_upper_bound, compared

LABELS = np.repeat([0, 1], 500)


def against(rival, policy, labels=LABELS):
    return compared(policy, {"rival": rival}, labels)[1]


def test_the_interval_is_students_on_the_paired_differences():
    arm = against([0.70, 0.80, 0.90], policy=[0.74, 0.85, 0.96])
    margin = 4.3027 * 0.01 / 3**0.5
    assert arm.interval == pytest.approx((0.05 - margin, 0.05 + margin), abs=1e-5)
    assert (arm.mean, arm.verdict) == (pytest.approx(0.8), "policy is better")


@pytest.mark.parametrize(
    ("policy", "verdict"),
    [
        ([0.81, 0.79, 0.86], "no measurable gain"),
        ([0.8, 0.8, 0.8], "no measurable gain"),
        ([0.99], "no measurable gain"),
        ([0.70, 0.71, 0.70], "policy is worse"),
    ],
)
def test_verdicts(policy, verdict):
    assert against([0.8] * len(policy), policy).verdict == verdict


def test_equal_arms_get_a_verdict_in_at_most_one_run_of_twenty():
    runs = np.random.default_rng(0).normal(0.8, 0.02, (400, 6, 3)).tolist()
    arms = [compared(policy, dict(zip("abcde", rivals, strict=True)), LABELS)[1:] for policy, *rivals in runs]
    assert 0 < np.mean([any(arm.verdict != "no measurable gain" for arm in run) for run in arms]) <= 0.05


def test_equal_gains_give_an_interval_of_one_test_image_to_each_side():
    arm = against([0.8] * 3, [0.825] * 3, np.repeat([0, 1], [500, 20]))
    assert (arm.interval, arm.verdict) == (pytest.approx((0, 0.05), abs=1e-6), "no measurable gain")


def test_models_at_chance_get_no_verdict(faa):
    assert chance_upper_bound(np.repeat([0, 1], 50)) == pytest.approx(0.5 + 1.96 * 0.05)
    assert against([0.5, 0.51], [0.55, 0.56], LABELS[::10]).verdict == "no verdict: both are at chance"
    assert against([0.5, 0.51], [0.65, 0.66], LABELS[::10]).verdict == "policy is better"
    write_photos(Path("set"), [f"{name}/{number}.png" for name in "ab" for number in range(40)])
    flags = ["--dataset", "set", "--seeds", 2, "--epochs", 1, "--width", 4, "--workers", 1, "--json"]
    _, out, err = faa("compare", "--policy", "wide", *flags)
    assert {arm["verdict"] for arm in json.loads(out)["arms"][1:]} == {"no verdict: both are at chance"}
    assert "No model is clearly above chance" in err


@pytest.mark.parametrize(("model", "side"), [("small", 32), ("resnet18", 40)])
def test_the_network_that_a_user_trains_is_compared_at_its_own_size(model, side):
    write_folder(Path("set"), {"dark": 10, "light": 10}, side=40)
    assert compare_policy("set", "crop", model=model, width=4, epochs=1, seeds=1, workers=1).data.image_size == side


def test_compare_exposes_a_harmful_policy_and_reuses_finished_trainings(faa, tmp_path):
    write_folder(tmp_path / "set", {"dark": 20, "light": 20})
    save_policy(Policy(sub_policies=[[Step(op="Invert", p=1, magnitude=0)]]), "invert.json")
    flags = ["--dataset", "set", "--seeds", 3, "--epochs", 25, "--width", 4, "--workers", 1]
    code, out, _ = faa("compare", "--policy", "invert.json", *flags, "--json")
    arms = {arm["name"]: arm for arm in json.loads(out)["arms"]}
    assert (code, list(arms)) == (0, ["policy", "symmetries", "crop", "crop-flip", "trivial", "random"])
    assert (arms["crop"]["by_seed"], arms["crop"]["verdict"]) == ([1, 1, 1], "policy is worse")
    assert Path(json.loads(out)["plot"]).stat().st_size > 0

    _, out, err = faa("compare", "--policy", "crop-flip", *flags)
    assert "Reusing 15 finished" in err
    assert "no measurable gain" in next(line for line in out.splitlines() if "crop-flip" in line)
    assert "Reusing" not in faa("compare", "--policy", "crop", *flags, "--epochs", 1)[2]


def test_show_counts_how_often_and_how_hard(faa):
    rotate = [Step(op="Rotate", p=0.2, magnitude=1), Step(op="Rotate", p=0.6, magnitude=0.2)]
    flips = [Step(op=op, p=0.5, magnitude=0) for op in ("FlipX", "FlipY")]
    save_policy(Policy(always=flips, sub_policies=[rotate, []]), "p.json")
    result = json.loads(faa("show", "p.json", "--exclude", "FlipY", "--json")[1])
    assert result["picture"] is None
    assert result["operations"] == [
        {"op": "FlipX", "rate": 0.5, "mean": None, "largest": None},
        pytest.approx({"op": "Rotate", "rate": 0.4, "mean": 0.4, "largest": 1}),
    ]


def test_show_draws_each_image_beside_what_the_policy_makes_of_it(faa):
    for name, colour in {"a": (200, 30, 30), "b": (30, 200, 30)}.items():
        Path("set", name).mkdir(parents=True)
        for number in range(5):
            Image.new("RGB", (8 + number, 8 + number), colour).save(f"set/{name}/{number}.png")
    save_policy(Policy(sub_policies=[[Step(op="Invert", p=1, magnitude=0)]]), "p.json")
    assert faa("show", "p.json", "--dataset", "set", "--out", "p.png")[0] == 0
    picture = np.asarray(Image.open("p.png").convert("RGB"))
    for colour in np.array([(200, 30, 30), (30, 200, 30)]):
        before, after = (np.argwhere((picture == wanted).all(2)) for wanted in (colour, 255 - colour))
        assert len(after) / len(before) == pytest.approx(9, rel=0.05)
        assert set(before[:, 0]) == set(after[:, 0])
        assert before[:, 1].max() < after[:, 1].min()
