"""The same photo is left out of a score. The same product is not."""

import json
from pathlib import Path

import numpy as np
import pytest
from conftest import load, photo, write_photos
from PIL import Image, ImageDraw, ImageEnhance

from faa import evaluate, train_model


def part(product, rng, scratched=False):
    """One exposure under a fixed camera."""
    layout = np.random.default_rng(product)
    image = Image.new("L", (128, 128), 150)
    draw = ImageDraw.Draw(image)
    for x, y, width, height, level in layout.integers((10, 10, 4, 4, 20), (100, 100, 16, 16, 250), (28, 5)).tolist():
        draw.rectangle([x, y, x + width, y + height], fill=level)
    if scratched:
        x, y = rng.integers(25, 90, 2)
        draw.line([x, y, x + 14, y + 5], fill=245)
    moved = image.transform(image.size, Image.AFFINE, (1, 0, rng.normal(), 0, 1, rng.normal()), Image.BILINEAR)
    return Image.fromarray((moved + rng.normal(0, 2, (128, 128))).clip(0, 255).astype(np.uint8))


def form(template, rng):
    layout = np.random.default_rng(template)
    image = Image.new("L", (300, 400), 255)
    draw = ImageDraw.Draw(image)
    for x, y in layout.integers(5, (180, 360), (10, 2)).tolist():
        draw.rectangle([x, y, x + 110, y + 24], outline=0, fill=200)
    draw.text((x + 3, y + 3), str(rng.integers(10**8)), fill=0)
    return image


def save(image, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    image.save(name)


def write_line(suffix):
    rng = np.random.default_rng(0)
    for split, good, defects in (("train", 40, 10), ("test", 12, 3)):
        for product, number in np.ndindex(3, good + defects):
            label = "defect" if number < defects else "good"
            save(part(product, rng, number < defects), f"line/{split}/{label}/{product}-{number}.{suffix}")


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_products_under_a_fixed_camera_are_all_scored_and_on_both_sides_of_a_drawn_split(suffix):
    write_line(suffix)
    assert len(load("line").test) == 45
    drawn = load("line/train")
    assert drawn.test.counts(2).tolist() == [6, 24]
    assert [{Path(name).name[0] for name in side.names} for side in (drawn.train, drawn.test)] == [set("012")] * 2


@pytest.mark.parametrize(("learned", "tested"), [(10, 6), (1, 1)])
@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_forms_that_differ_in_one_line_of_text_are_all_scored(suffix, learned, tested):
    rng = np.random.default_rng(0)
    for template, number in np.ndindex(8, learned + tested):
        split = "train" if number < learned else "test"
        save(form(template, rng), f"forms/{split}/{'ab'[template % 2]}/{template}-{number}.{suffix}")
    assert len(load("forms").test) == 8 * tested


def test_sets_of_near_duplicates_do_not_bend_a_drawn_split():
    for seed in range(120):
        for number in range(1 if seed % 3 else 7):
            image = ImageEnhance.Brightness(photo(seed=seed)).enhance(1 - number / 50)
            save(image, f"set/{'ab'[seed % 2]}/{seed}-{number}.png")
    data = load("set")
    train, test = ({Path(name).name.partition("-")[0] for name in side.names} for side in (data.train, data.test))
    assert (data.test.counts(2).tolist(), train & test) == ([36, 36], set())


def write_leaks():
    write_photos(
        Path("set"), [f"{split}/{pet}/{n}.png" for split in ("train", "test") for pet in "ab" for n in range(9)], 64
    )
    originals = [Image.open(f"set/train/a/{number}.png").convert("RGB") for number in range(5)]
    originals[0].save("set/test/a/same.bmp")
    originals[1].transpose(Image.Transpose.FLIP_LEFT_RIGHT).save("set/test/a/flipped.jpg", quality=85)
    originals[2].resize((48, 48)).save("set/test/a/smaller.png")
    ImageEnhance.Brightness(originals[3]).enhance(1.15).save("set/test/a/brighter.png")
    originals[4].save("set/test/b/relabelled.jpg")


def test_the_same_photos_are_left_out_and_suspects_get_a_second_figure(faa):
    write_leaks()
    trained = train_model("set", model="small", width=4, epochs=1)
    data = trained.data
    assert {Path(name).stem for name in data.left_out.names} == {"same", "flipped", "smaller"}
    assert {Path(name).stem for name in data.test.names[data.suspects]} == {"brighter", "relabelled"}
    result = json.loads(faa("eval", trained.run, "--json")[1])
    assert (result["test_counts"], result["left_out"], result["suspects"]) == ([10, 10], 3, 2)
    for text in (faa("eval", trained.run)[1], (trained.run / "report.html").read_text(encoding="utf-8")):
        assert f"{result['without_suspects']['balanced_accuracy']:.1%} without" in " ".join(text.split())
    for name in ("a/brighter.png", "b/relabelled.jpg"):
        Path("set/test", name).unlink()
    assert evaluate(trained.run).sweep[0].recall == result["without_suspects"]["recall"]


def test_ignore_copies_looks_only_for_identical_images(faa):
    write_leaks()
    run = train_model("set", model="small", width=4, epochs=1, ignore_copies=True).run
    for result in (evaluate(run), evaluate(run, dataset="set/test")):
        assert (result.left_out, result.suspects) == (1, 0)
    assert len(json.loads(faa("inspect", "--dataset", "set", "--ignore-copies", "--json")[1])["duplicates"]) == 1
