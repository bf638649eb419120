import csv
import json
import shutil
from pathlib import Path

import numpy as np
from conftest import photo, write_folder, write_photos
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
