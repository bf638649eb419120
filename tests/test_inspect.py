import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from conftest import load, photo, write_folder, write_photos
from PIL import Image


def test_inspect_reports_counts_sizes_broken_files_and_duplicates(faa, tmp_path):
    root = write_folder(tmp_path / "set/train", {"[b]猫": 4, "dog": 2}).parent
    write_folder(root / "test", {"dog": 1}, seed=1, side=20)
    shutil.copy(root / "train/dog/0.png", root / "test/dog/twin.png")
    (root / "train/dog/empty.jpg").touch()
    found = json.loads(faa("inspect", "--dataset", "set", "--json")[1])
    assert (found["classes"], found["counts"]) == (["[b]猫", "dog"], {"train": [4, 2], "test": [0, 2]})
    assert (found["sizes"]["median"], found["sizes"]["largest"]) == ([12, 12], [20, 20])
    assert [row["path"] for row in found["broken"]] == ["set/train/dog/empty.jpg"]
    code, out, _ = faa("inspect", "--dataset", "set")
    assert code == 0
    assert "[b]猫" in out
    assert "train/dog/0.png = test/dog/twin.png (in several splits)" in out


def test_a_thousand_copies_and_many_classes_fit_on_a_screen_and_the_rest_is_in_a_file(faa):
    root = write_photos(Path("set"), [f"=c{label}/{number}.png" for label in range(30) for number in range(3)])
    for number in range(1068):
        shutil.copy(root / "=c0/0.png", root / f"=c{number % 2}/copy{number}.png")
    out = faa("inspect", "--dataset", root)[1]
    assert len(out.splitlines()) <= 30
    assert max(map(len, out.splitlines())) <= 120
    assert "1, of which 1 with different labels" in out
    with Path("runs/inspect-set.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert (len(rows), rows[0]["path"], rows[0]["remark"]) == (1069, "'=c0/0.png", "different labels")
    tiny = "--folds 1 --rounds 1 --trials 1 --top 1 --epochs 1 --width 2 --workers 1 --slice 8"
    assert "1 set(s) of them have different labels" in faa("search", "--dataset", root, *tiny.split())[2]


def test_inspect_says_what_will_happen_and_what_will_stop_the_work(faa):
    rows = [f"{number}.jpg,{'ab'[number % 2]},p{number // 4},{number}" for number in range(20)]
    for number in range(20):
        photo(90, 30, seed=number).save(f"{number}.jpg")
    Path("m.csv").write_text("\n".join(["path,label,patient,age", *rows]))
    code, out, _ = faa("inspect", "--dataset", "m.csv")
    expected = ["3.0 times as long", "stretched whole to a square of 45 px", "Unused columns: patient, age."]
    assert (code, [text for text in expected if text not in out]) == (0, [])
    assert "will stop: In m.csv, images share a patient" in out
    out = faa("inspect", "--dataset", "m.csv", "--columns", "group=patient")[1]
    assert "holds out 4 images and trains on 16" in out
    assert "will stop" not in out


def test_the_contact_sheet_shows_each_class_whole(faa):
    for name, end in {"red": (255, 0, 0), "blue": (0, 0, 255)}.items():
        Path("set", name).mkdir(parents=True)
        for seed in range(end[0], end[0] + 3):
            strip = photo(120, 30, "L", seed).convert("RGB")
            strip.paste(end, (0, 0, 30, 30))
            strip.save(f"set/{name}/{seed}.png")
    faa("inspect", "--dataset", "set", "--out", "sheet.png")
    sheet = np.asarray(Image.open("sheet.png").convert("RGB"))
    blue, red = (np.argwhere((sheet == colour).all(2)) for colour in ((0, 0, 255), (255, 0, 0)))
    assert len(red) > 5000 < len(blue)
    assert blue[:, 0].max() < red[:, 0].min()


def test_the_list_gives_the_split_that_training_uses(faa):
    root = write_photos(Path("set"), [f"{pet}/{number}.png" for pet in "ab" for number in range(10)])
    for file in list(root.glob("*/*")):
        shutil.copy(file, file.with_stem(f"copy{file.stem}"))
    faa("inspect", "--dataset", root)
    with Path("runs/inspect-set.csv").open() as file:
        assert {row["path"] for row in csv.DictReader(file) if row["split"] == "test"} == set(load(root).test.names)


def test_an_output_never_displaces_an_input(faa):
    write_photos(Path(), [f"{number}.png" for number in range(10)])
    shutil.copy("0.png", "1.png")
    Path("x.csv").write_text("\n".join(["path,label", *(f"{number}.png,{number % 2}" for number in range(10))]))
    assert faa("train", "--dataset", "x.csv", "--model", "small", "--epochs", 1, "--run", "run")[0] == 0
    inputs = {name: Path(name).read_bytes() for name in ("x.csv", "0.png", "run/model.safetensors")}
    assert faa("inspect", "--dataset", "x.csv", "--out", "x.png")[0] == 0
    assert "1.png" in Path("x-findings.csv").read_text()
    for command in (
        "inspect --dataset x.csv --out 0.png",
        "show crop --dataset x.csv --out 0.png",
        "search --dataset x.csv --out x.csv",
        "predict run . --out 0.png",
        "export run --format onnx --out run/model.safetensors",
    ):
        code, _, err = faa(*command.split())
        assert (code, "one of the files that this command reads" in err) == (2, True), command
    assert {name: Path(name).read_bytes() for name in inputs} == inputs


def write_two_kinds(odd_one):
    for number in range(60):
        file = Path("set", "abc"[number % 3], f"{number}.png")
        file.parent.mkdir(parents=True, exist_ok=True)
        kind = {"side": 32 + number // 3, "mode": "RGB", "format": "PNG"}
        kind |= odd_one(number) if number % 3 == 2 else {}
        photo(kind["side"], kind["side"], kind["mode"], seed=number).save(file, kind["format"])


@pytest.mark.parametrize(
    ("odd_one", "said"),
    [
        (lambda number: {"side": 60 + number}, "size alone predicts the class, for c."),
        (lambda number: {"format": "JPEG"}, "format alone predicts the class, for c."),
        (lambda number: {"mode": "L"}, "colour mode alone predicts the class, for c."),
        (lambda number: {"format": "JPEG"} if number < 15 else {}, "nothing else that looks wrong"),
    ],
)
def test_inspect_says_when_size_format_or_colour_mode_gives_a_class_away(faa, odd_one, said):
    write_two_kinds(odd_one)
    assert said in faa("inspect", "--dataset", "set")[1]


def test_a_training_and_its_report_name_a_shortcut(faa):
    write_two_kinds(lambda number: {"side": 24, "format": "JPEG"})
    err = faa("train", "--dataset", "set", "--model", "small", "--epochs", 1, "--run", "run")[2]
    assert "size and format alone predict the class" in err
    assert "size and format alone predict the class" in Path("run/report.html").read_text(encoding="utf-8")
