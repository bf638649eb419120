"""Damage and odd input get a short message that names the cause."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import write_folder
from PIL import Image

from faa import InputError, load_policy, search_policy, train_model

SEARCH = "search --dataset set --run run --folds 1 --rounds 1 --trials 2 --top 1 --epochs 2 --width 4 --workers 1"
TRAIN = "train --dataset set --run run --yoto --width 2 --epochs 1"


@pytest.fixture
def dataset(tmp_path):
    return write_folder(tmp_path / "set", {"a": 20, "b": 10})


def truncate(file):
    file.write_bytes(file.read_bytes()[: file.stat().st_size // 2])


def assert_stops(result, *causes):
    code, out, err = result
    assert (code, out) == (2, "")
    assert all(cause in err.splitlines()[-1] for cause in causes), err
    assert len(err.splitlines()[-1]) < 400


@pytest.mark.parametrize(
    "name", ["folds/0.safetensors", "probes/0.safetensors", "studies/refit-gain-0-0.json", "trials.csv", "gains.csv"]
)
def test_a_damaged_part_of_a_search_is_named_and_deleting_it_is_the_remedy(faa, dataset, name):
    faa(*SEARCH.split())
    policy, file = load_policy("run/policy.json"), Path("run", name)
    if name.endswith(".csv"):
        file.write_text("")
    else:
        truncate(file)
        Path("run/policy.json").unlink()
    assert_stops(faa(*SEARCH.split()), f"{file} is damaged", "Delete it")
    file.unlink()
    assert faa(*SEARCH.split())[0] == 0
    assert load_policy("run/policy.json").sub_policies == policy.sub_policies


@pytest.mark.parametrize(
    "name", ["split.json", "choice.json", "signatures.safetensors", "model.safetensors", "run.json"]
)
def test_a_damaged_part_of_a_training_is_named(faa, dataset, name):
    faa(*TRAIN.split())
    truncate(Path("run", name))
    assert_stops(faa("eval", "run"), "damaged" if name == "model.safetensors" else name)


@pytest.mark.parametrize("settings", [{}, {"architecture": {}}, {"classes": 3}])
@pytest.mark.parametrize("version", [2, 3])
def test_a_run_without_its_settings_is_damaged(faa, settings, version):
    Path("run").mkdir()
    Path("run/run.json").write_text(json.dumps({"format": "faa-train", "version": version, "settings": settings}))
    for command in ("eval run", "predict run .", "export run --out m.onnx"):
        assert_stops(faa(*command.split()), "run.json is damaged")


def test_a_damaged_record_of_the_split_is_named(faa, dataset):
    faa("inspect", "--dataset", dataset)
    (file,) = Path("cache").rglob("*split.json")
    truncate(file)
    assert_stops(faa(*TRAIN.split()), file.name, "Delete it")


KERNEL = "from faa.augment.kernels.levels import lerp; print(lerp(1.0, 3.0, 0.5))"


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
def test_a_damaged_numba_cache_is_mended(tmp_path, suffix):
    def run():
        return subprocess.check_output([sys.executable, "-c", KERNEL], env=os.environ | {"NUMBA_CACHE_DIR": "numba"})

    run()
    sizes = {file: file.stat().st_size for file in Path("numba").rglob(f"*.{suffix}")}
    for file in sizes:
        truncate(file)
    assert float(run()) == 2
    assert sizes and all(file.stat().st_size > 0.9 * size for file, size in sizes.items())


EVERY_KERNEL = """
import sys, torch
from faa.augment.operations import OPERATIONS
from faa.augment.program import Instruction, Program
torch.manual_seed(0)
program = Program([[Instruction.from_amount(name, 1, operation.limit / 2)] for name, operation in OPERATIONS.items()])
program.load_kernels()
print(program.on_batch(torch.randint(256, (300, 3, 8, 8)).byte(), program.draw(300)).sum().item())
print("scipy.linalg" in sys.modules)
"""


def test_cached_kernels_load_without_the_compiler():
    first, second = (subprocess.check_output([sys.executable, "-c", EVERY_KERNEL], text=True).split() for _ in range(2))
    assert second == [first[0], "False"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_class_folder_whose_name_is_not_utf_8_works_throughout(faa, dataset):
    (dataset / "b").rename(dataset / os.fsdecode(b"caf\xe9"))
    commands = [
        "inspect --dataset set",
        TRAIN,
        "eval run",
        "predict run set --out labels.csv",
        "show crop --dataset set",
    ]
    assert [faa(*command.split())[0] for command in commands] == [0] * 5
    assert json.loads(faa("eval", "run", "--json")[1])["classes"] == ["a", "caf\\udce9"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train --dataset loop", "loop is not a folder"),
        ("search --dataset loop", "loop is not a folder"),
        ("inspect --dataset loop", "loop is not a folder"),
        ("search --dataset digits --out loop", "Can't write loop"),
        ("search --dataset digits --out loop/policy.json", "Can't write to loop"),
        ("train --dataset digits --run loop", "Can't write to loop"),
        ("search --dataset digits --rounds 1000000000", "--rounds 1000000000: Input should be less than"),
        (f"train --dataset digits --epochs {'9' * 400}", "--epochs (a huge number)"),
        ("train --dataset photos.zip", "Unpack it"),
        ("train --dataset digits --columns label", "role=heading"),
        ("train --dataset digits --group-by (", "not a regular expression"),
        ("train --dataset digits --fit squash", "'stretch', 'pad' or 'crop'"),
    ],
    ids=lambda text: text[:40],
)
def test_an_odd_argument_stops_before_any_work(faa, arguments, cause):
    Path("loop").symlink_to("loop")
    Path("photos.zip").write_bytes(b"PK\3\4\xff")
    assert_stops(faa(*arguments.split()), cause)
    assert sorted(path.name for path in Path().iterdir()) == ["loop", "photos.zip"]


@pytest.mark.parametrize(("depth", "code"), [(150, 0), (300, 2)])
def test_deep_provenance_never_costs_a_trained_model(faa, dataset, depth, code):
    provenance = '{"a":' * depth + "1" + "}" * depth
    Path("p.json").write_text(
        f'{{"format": "faa-policy", "version": 1, "sub_policies": [], "provenance": {provenance}}}'
    )
    result = faa(*TRAIN.split(), "--policy", "p.json")
    assert (result[0], Path("run").exists(), "levels deep" in result[2]) == (code, code == 0, code == 2)


SHORT_OF_MEMORY = """
import resource, psutil, faa.data.inspection, faa.report.inspection, faa.cli.app
limit = psutil.Process().memory_info().vms + 2**29
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
faa.cli.app.main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
def test_an_image_that_does_not_fit_into_memory_is_named(dataset):
    Image.new("RGBA", (10_000, 10_000)).save(dataset / "a/huge.png", compress_level=1)
    command = [sys.executable, "-c", SHORT_OF_MEMORY, "inspect", "--dataset", "set"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert_stops((done.returncode, done.stdout, done.stderr), "too little memory", "huge.png")


@pytest.mark.parametrize(
    ("function", "typo", "name"),
    [(train_model, "epoch", "epochs"), (train_model, "img_size", "image_size"), (search_policy, "fold", "folds")],
)
def test_a_mistyped_keyword_gets_the_nearest_valid_one(function, typo, name):
    with pytest.raises(InputError, match=f"no option {typo}. Did you mean {name}?"):
        function("digits", **{typo: 2})
