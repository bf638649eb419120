"""No score rests on an image that the model has learned."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import load, photo, write_photos
from PIL import Image
from test_copies import variants

from faa import InputError, evaluate, train_model
from faa.commands.training_job import TrainingJob
from faa.data.decode.cache import cache_file
from faa.evaluation.validation import set_aside
from faa.search.folds import split

FOLD = {"model": "small", "width": 4, "epochs": 1}


def pets(root, count=20, start=0):
    return write_photos(
        Path(root), [f"{pet}/{n}.png" for pet in ("cat", "dog") for n in range(start, start + count)], 40
    )


def files_of(images):
    return {Path(name).name for name in images.names}


def test_near_copies_are_on_one_side_of_every_split_at_every_size():
    for seed in range(40):
        Path("set", "ab"[seed % 2]).mkdir(parents=True, exist_ok=True)
        for number, variant in enumerate(variants(photo(seed=seed))):
            variant.save(f"set/{'ab'[seed % 2]}/{seed}-{number}.png")
    data = load("set")
    folds = [(data.train[fold.d_m], data.train[fold.d_a]) for fold in split(data.train, 2, seed=0)]
    held = set_aside(data.train, 0.1)
    for sides in [(data.train, data.test), (data.train[~held], data.train[held]), *folds]:
        one, other = ({name.partition("-")[0] for name in side.names} for side in sides)
        assert other and not one & other
    assert data.test.counts(2).tolist() == [28, 28]
    shutil.rmtree("cache")
    assert list(load("set", image_size=64, fit="pad").test.names) == list(data.test.names)


def test_a_blank_frame_that_every_patient_has_does_not_join_them():
    root = write_photos(
        Path("set"), [f"{'ab'[patient % 2]}/p{patient}_{n}.png" for patient in range(10) for n in range(3)]
    )
    for patient in range(10):
        Image.new("RGB", (24, 24)).save(root / f"{'ab'[patient % 2]}/p{patient}_blank.png")
    data = load(root, group_by=r"p\d+")
    assert (len(data.train), len(data.test), len(data.left_out)) == (32, 6, 2)


def test_training_images_in_the_users_test_split_are_left_out_and_counted(faa):
    pets("set/train"), pets("set/test", 3, start=50)
    shutil.copy("set/train/cat/0.png", "set/test/cat/same.png")
    Image.open("set/train/dog/1.png").transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("set/test/dog/flipped.jpg")
    run = train_model("set", **FOLD).run
    result = json.loads(faa("eval", run, "--json")[1])
    assert (result["test_counts"], result["left_out"]) == ([3, 3], 2)
    assert "2 test image(s) are left out" in faa("eval", run)[1]
    assert "2 test image(s) are left out" in (run / "report.html").read_text(encoding="utf-8")

    for name in ("cat/same.png", "dog/flipped.jpg"):
        Path("only", name).parent.mkdir(parents=True)
        shutil.copy(Path("set/test", name), Path("only", name))
    with pytest.raises(InputError, match="has learned from all 2"):
        evaluate(run, dataset="only")


def test_near_copies_in_a_new_folder_are_left_out_or_else_reported_as_suspects():
    run = train_model(pets("set"), **FOLD).run
    tested = {name for *_, name in json.loads((run / "split.json").read_text())["test"]}
    learned = [file for file in Path("set/cat").iterdir() if f"cat/{file.name}" not in tested]
    pets("new", 4, start=50)
    for number, variant in enumerate(variants(Image.open(learned[0]))):
        variant.save(f"new/cat/copy{number}.png")
    result = evaluate(run, dataset="new")
    assert (result.test_counts, result.left_out, result.suspects) == ([8, 4], 3, 4)  # itself, turned, and resized
    shutil.rmtree("set"), shutil.rmtree("cache")
    result = evaluate(run, dataset="new")
    assert (result.test_counts, result.left_out, result.suspects) == ([10, 4], 1, 6)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
def test_after_resizing_the_recorded_test_images_are_scored_or_none(suffix):
    run = train_model(pets("set"), **FOLD).run
    for file in list(Path("set").glob("*/*")):
        resized = Image.open(file).resize((30, 30))
        file.unlink()
        resized.save(file.with_suffix(suffix), quality=90)
    assert evaluate(run).test_counts == evaluate(run, dataset="set").test_counts == [4, 4]
    for file in list(Path("set").glob("*/*")):
        file.rename(file.with_stem(f"small-{file.stem}"))
    with pytest.raises(InputError, match="These are the model's training images"):
        evaluate(run, dataset=Path("set").rename("moved"))


@pytest.mark.parametrize("place", ["set", "moved"])
def test_photos_that_were_cropped_under_their_names_are_never_all_scored(place):
    run = train_model(pets("set", 40), **FOLD).run
    for file in Path("set").glob("*/*"):
        Image.open(file).crop((4, 4, 36, 36)).save(file)
    with pytest.raises(InputError, match="have changed since the training"):
        evaluate(run, dataset=Path("set").rename(place))


def test_new_images_of_a_training_patient_are_left_out_and_another_layout_is_read():
    names = [f"{'ab'[patient % 2]}/p{patient}_{n}.png" for patient in range(10) for n in range(3)]
    run = train_model(write_photos(Path("set"), names), group_by=r"^p\d+", **FOLD).run
    result = evaluate(run, dataset=write_photos(Path("later"), [name.replace("_", "_new") for name in names]))
    assert (result.test_counts, result.left_out) == ([3, 3], 24)
    assert evaluate(run, dataset=write_photos(Path("plain"), ["a/x.png", "b/y.png"])).test_counts == [1, 1]
    (run / "signatures.safetensors").unlink()
    with pytest.raises(InputError, match="signatures.safetensors is missing"):
        evaluate(run, dataset="plain")


def test_roboflows_versions_of_a_photo_stay_together_whatever_other_files_there_are():
    names = [f"train/{'ab'[n % 2]}/im{n}_jpg.rf.{v}.jpg" for n in range(20) for v in "xyz"]
    data = load(write_photos(Path("set"), [*names, "train/a/extra.jpg"]))
    train, test = ({name.partition(".rf.")[0] for name in side.names} for side in (data.train, data.test))
    assert (len(data.test), train & test) == (13, set())


def test_eval_counts_added_images_and_scores_them_as_advised(heard):
    run = train_model(pets("set"), subset=20, **FOLD).run
    shutil.copytree(pets("new", 3, start=50), "set", dirs_exist_ok=True)
    assert evaluate(run, dataset="set", progress=heard).test_counts == [4, 4]
    assert "6 image(s) are new or changed since the training, and are not scored: cat/50.png" in heard.text
    assert evaluate(run, dataset="new").test_counts == [3, 3]


@pytest.mark.parametrize("thinning", [{"subset": 100}, {"imbalance": "step:10"}])
def test_eval_does_not_take_images_left_out_of_a_published_set_for_new_ones(thinning, heard):
    run = train_model("digits", **thinning, **FOLD).run
    assert sum(evaluate(run, progress=heard).test_counts) == 359
    assert "new or changed" not in heard.text


@pytest.mark.parametrize("place", ["set", "moved"])
def test_eval_names_a_test_image_that_was_deleted(place):
    run = train_model(pets("set"), **FOLD).run
    *_, name = json.loads((run / "split.json").read_text())["test"][2]
    Path("set", name).rename("kept.png")
    Path("set").rename(place)
    with pytest.raises(InputError, match=f"1 image.* gone .*: {name}. Restore"):
        evaluate(run, dataset=place)
    Path("kept.png").rename(Path(place, name))
    assert evaluate(run, dataset=place).test_counts == [4, 4]


def test_evals_training_counts_leave_out_the_validation_images():
    run = train_model(pets("set", 50), normal="cat", hold_out=0.25, **FOLD).run
    assert evaluate(run).train_counts == [30, 30]


def test_new_images_under_the_old_names_are_all_scored():
    run = train_model(pets("set"), **FOLD).run
    for file in list(pets("new", start=20).glob("*/*")):
        file.rename(file.with_stem(str(int(file.stem) - 20)))
    assert evaluate(run, dataset="new").test_counts == [20, 20]


def test_with_a_new_cache_each_change_moves_at_most_one_other_image():
    root = write_photos(Path("set"), [f"{pet}/{pet}{n}.png" for pet in ("cat", "dog") for n in range(40)])

    def tested():
        shutil.rmtree("cache", ignore_errors=True)
        return files_of(load(root).test)

    before = tested()
    root = root.rename("moved")
    (root / "cat").rename(root / "zebra")
    assert tested() == before
    for number in range(8):
        write_photos(root, [f"dog/0-new{number}.png"])
        after = tested()
        assert len((after ^ before) - {f"0-new{number}.png"}) <= 1
        (root / f"zebra/cat{number}.png").unlink()
        before = tested()
        assert len((after ^ before) - {f"cat{number}.png"}) <= 1


def test_a_split_that_an_earlier_release_drew_stays_and_follows_the_folder():
    released = Path(__file__).parent / "format_2"
    root = Path(shutil.copytree(released / "photos", "photos"))
    cache_file(root, "").parent.mkdir(parents=True)
    shutil.copy(released / "cached-split.json", cache_file(root, "split.json"))
    expected = [name for *_, name in json.loads((released / "plain/split.json").read_text())["test"]]
    assert list(load(root, class_level=1, columns="group=").test.names) == expected
    assert list(load(root.rename("elsewhere"), class_level=1, columns="group=").test.names) == expected


def test_a_training_continues_and_is_scored_after_its_project_is_renamed(monkeypatch, heard, tmp_path):
    monkeypatch.chdir(pets("project/photos").parent)
    store = TrainingJob._store

    def store_and_stop(*arguments):
        store(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainingJob, "_store", store_and_stop)
        train_model("photos", **FOLD | {"epochs": 3})
    monkeypatch.chdir((tmp_path / "project").rename(tmp_path / "renamed"))
    run = train_model(Path("photos").rename("pictures"), **FOLD | {"epochs": 3}, progress=heard).run
    assert "Continuing after epoch 1." in heard.text
    assert list(Path("runs").iterdir()) == [run]
    monkeypatch.chdir((tmp_path / "renamed").rename(tmp_path / "again"))
    assert evaluate(run).test_counts == [4, 4]


def test_a_corrected_test_label_is_scored():
    run = train_model(pets("set"), **FOLD).run
    *_, name = json.loads((run / "split.json").read_text())["test"][0]
    Path("set", name).rename("set/dog/was-a-cat.png")
    assert evaluate(run).test_counts == [3, 5]


def test_unused_validation_images_one_class_and_test_rows_alone_are_scored():
    pets("set/train"), pets("set/val", 3, start=30), pets("set/test", 2, start=40)
    run = train_model("set", **FOLD).run
    assert evaluate(run, dataset="set/val").test_counts == [3, 3]
    assert evaluate(run, dataset="set/test/dog").test_counts == [0, 2]
    assert evaluate(run, dataset=write_photos(Path("one"), ["cat/x.png"])).test_counts == [1, 0]
    Path("set/rows.csv").write_text("path,label,split\ntest/cat/40.png,cat,test\ntest/dog/41.png,dog,test\n")
    assert evaluate(run, dataset="set/rows.csv").test_counts == [1, 1]
    with pytest.raises(InputError, match="has learned from all 6"):  # they chose its β
        evaluate(train_model("set", yoto=True, width=2, epochs=1).run, dataset="set/val")
