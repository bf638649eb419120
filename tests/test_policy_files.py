import json
from contextlib import suppress
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from faa import InputError, Policy, PolicyTransform, Step, load_policy, save_policy
from faa.augment import files
from faa.augment.files import shipped_policies
from faa.augment.operations import OPERATIONS

TEXT = """{
  "format": "faa-policy",
  "version": 1,
  "always": [{"op": "FlipX", "p": 0.5, "magnitude": 0.0}],
  "sub_policies": [[{"op": "Rotate", "p": 0.71, "magnitude": 0.42},
                    {"op": "Color", "p": 1, "magnitude": 0.9, "sign": -1}]]
}"""
FLIP = Step(op="FlipX", p=0.5, magnitude=0)
POLICY = Policy(
    always=[FLIP],
    sub_policies=[[Step(op="Rotate", p=0.71, magnitude=0.42), Step(op="Color", p=1, magnitude=0.9, sign=-1)]],
)


def load(text):
    Path("mine.json").write_bytes(text.encode())
    return load_policy("mine.json")


@pytest.mark.parametrize("text", [TEXT, "\ufeff" + TEXT, TEXT.replace("\n", "\r\n"), TEXT.replace("Rotate", "rOTATE")])
def test_files_load_as_people_save_them(text):
    assert load(text) == POLICY


@pytest.mark.parametrize(
    ("text", "place", "fix"),
    [
        (TEXT.replace("Rotate", "Rotat"), "sub_policies[0][0].op", "did you mean Rotate?"),
        (TEXT.replace("0.71", "1.5"), "sub_policies[0][0].p", "a number from 0 to 1"),
        (TEXT.replace("0.9", "NaN"), "sub_policies[0][1].magnitude", "a number from 0 to 1"),
        (TEXT.replace("0.71", "true"), "sub_policies[0][0].p", "a number from 0 to 1"),
        (TEXT.replace('"p": 0.5, ', ""), "always[0].p", "add it"),
        (TEXT.replace("always", "allways"), "allways", "correct or remove"),
        (TEXT.replace("Color", "Cutout"), "sub_policies[0][1]", 'remove "sign"'),
        (TEXT.replace('"version": 1', '"version": 4'), "version", "Upgrade faa"),
        (TEXT.replace('"version": 1,', ""), "version", 'add "version": 1'),
        (TEXT[:60], "line 4", "cut off"),
        ("", "line 1", "cut off"),
        ('{"name": "something else"}', "format", "faa search"),
        ('[[["Rotate", 0.5, 7]]]', "[0][0][2]", "a number from 0 to 1"),
        ('[[["Zoom", 0.5, 0.5]]]', "[0][0]", "faa-policy format"),
    ],
)
def test_an_error_names_the_file_the_place_and_the_fix(text, place, fix):
    with pytest.raises(InputError) as error:
        load(text)
    assert all(part in str(error.value) for part in ("mine.json", place, fix))


@pytest.mark.parametrize(
    ("op", "level", "magnitude", "sign"),
    [
        ("Rotate", 0.5, 0, None),
        ("Rotate", 0.25, 0.5, None),  # −15°, and then a random sign
        ("TranslateX", 1, 1, None),
        ("Color", 0, 1, -1),  # factor 0.1
        ("Brightness", 0.75, 0.5, 1),  # factor 1.45
        ("Solarize", 0.25, 0.75, None),  # threshold 64
        ("Posterize", 1, 0, None),  # 8 bits
        ("Cutout", 1, 0.4, None),  # 0.2 of the side
        ("Equalize", 0.3, 0, None),
    ],
)
def test_the_authors_levels_become_magnitudes_and_their_flip_is_added(op, level, magnitude, sign):
    step = Step(op=op, p=0.3, magnitude=magnitude, sign=sign)
    assert load(json.dumps([[[op, 0.3, level]]])) == Policy(always=[FLIP], sub_policies=[[step]])


def test_saving_round_trips_and_keeps_whatever_was_there():
    first = POLICY.model_copy(update={"fill": "reflect", "provenance": {"note": 'é "猫"\n', "imbalance": None}})
    assert save_policy(first, "out/p.json") is None
    assert save_policy(first, "out/p.json") is None
    assert save_policy(POLICY, "out/p.json") == Path("out/p.1.json")
    Path("out/p.json").write_text("half-edited {")
    assert save_policy(POLICY, "out/p.json").read_text() == "half-edited {"
    assert (load_policy("out/p.json"), load_policy("out/p.1.json")) == (POLICY, first)


def test_shipped_policies_load_by_name_and_hold_no_path():
    assert "cifar10" in shipped_policies()
    for name in shipped_policies():
        policy = load_policy(name)
        assert policy.provenance["dataset"]["source"] == name
        assert len(policy.sub_policies) >= 100
        assert "/" not in json.dumps(policy.provenance)
    with pytest.raises(InputError, match="cifar10"):
        load_policy("cifar11")


def test_an_oversized_policy_is_refused():
    with Path("p.json").open("wb") as file:
        file.truncate(files.LIMIT + 1)
    with pytest.raises(InputError, match="limit of 16 MB"):
        load_policy("p.json")
    Path("p.json").write_text(json.dumps([[["Invert", 1, 0]] * 101]))
    with pytest.raises(InputError, match="limit of 100 steps"):
        load_policy("p.json")


STEPS = st.lists(
    st.builds(Step, op=st.sampled_from(list(OPERATIONS)), p=st.floats(0, 1), magnitude=st.floats(0, 1), sign=st.none()),
    max_size=3,
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(list(OPERATIONS)),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["op", "p", "magnitude", "sign"]), inner)
    ),
)


@given(STEPS, st.lists(STEPS, max_size=3), st.text())
def test_any_policy_comes_back_as_it_was_saved(always, sub_policies, note):
    policy = Policy(always=always, sub_policies=sub_policies, provenance={"note": note})
    Path("p.json").unlink(missing_ok=True)
    save_policy(policy, "p.json")
    assert load_policy("p.json") == policy


@given(st.sampled_from([None, *Policy.model_fields]), VALUES)
def test_any_value_in_any_place_gives_a_policy_that_runs_or_an_input_error(key, value):
    content = {"format": "faa-policy", "version": 1, "sub_policies": [], key: value} if key else value
    Path("p.json").write_text(json.dumps(content))
    with suppress(InputError):
        assert PolicyTransform("p.json")(torch.rand(2, 3, 4, 4)).isfinite().all()


@given(st.integers(0, len(TEXT)), st.integers(0, 8), st.binary(max_size=3))
def test_a_damaged_file_gives_a_policy_that_runs_or_an_error_that_names_it(place, lost, added):
    Path("p.json").write_bytes(TEXT[:place].encode() + added + TEXT[place + lost :].encode())
    try:
        assert PolicyTransform("p.json")(torch.rand(2, 3, 4, 4)).isfinite().all()
    except InputError as error:
        assert "p.json" in str(error)
