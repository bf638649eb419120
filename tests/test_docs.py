"""The manual's snippets run as written, on tiny generated data and with tiny sizes slipped in."""

import os
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from conftest import photo, write_folder, write_photos
from PIL import Image
from torch.export.passes import move_to_device_pass
from torchvision.models.segmentation import lraspp_mobilenet_v3_large

from faa import export_model, predict_files, train_model
from faa.commands.settings import AuditSettings, CompareSettings, SearchSettings, TrainSettings
from faa.models.classifier import save_weights

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# These install, take hours, or need several machines.
NOT_RUN = re.compile(r"(git|cd|pip|make|torchrun|python (experiments|docs)/\S+) |.* --ray-address ")
NEEDS_RAY = "confine_ray"  # tests/test_ray.py runs the same in a process of its own
TINY_SEARCH = {"folds": 1, "rounds": 1, "trials": 2, "top": 1, "workers": 1}


def snippets(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


@pytest.fixture
def tiny(monkeypatch):
    """What a reader has to hand. timm's smallest network stands in for a download."""
    Path("weights.safetensors").write_bytes(save_weights(timm.create_model("test_resnet")))
    data = Path(os.environ["FAA_DATA"])
    for folder in (Path("clothing"), Path("photos"), Path("our-lab"), data / "cifar10", data / "cifar100"):
        for seed, (split, counts) in enumerate({"train": (40, 24), "test": (4, 4)}.items()):
            write_folder(folder / split, dict(zip(("good", "bad"), counts, strict=True)), seed, side=16)
    write_folder(Path("their-lab-labelled"), {"good": 3, "bad": 3}, seed=3)
    for folder in ("their-lab", "new-photos"):
        write_photos(Path(folder), [f"{number}.png" for number in range(8)])
    photo(50, 40).save("one.jpg")
    Path("street/masks").mkdir(parents=True)
    for file in write_photos(Path("street/images"), [f"{number}.png" for number in range(8)], side=64).iterdir():
        with Image.open(file) as image:
            image.getchannel("R").point(lambda level: level // 64).save(Path("street/masks", file.name))
    torch.save(lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=12).state_dict(), "segmenter.pt")

    def shrink(settings, more):
        def shrunk(self, initialise=settings.__init__, **given):
            is_pretrained = given.get("pretrained") or given.get("masks") or settings is AuditSettings
            if is_pretrained:
                given |= {"model": "test_resnet", "weights": "weights.safetensors"}
                given["image_size"] = 64 if given.get("masks") else 32
            elif not (callable(given.get("model")) or given.get("weights")):
                given["width"] = 4
            is_frozen = is_pretrained or isinstance(given.get("model"), torch.nn.Module)
            if not (is_frozen and settings in (SearchSettings, AuditSettings)):
                given["epochs"] = 1
            initialise(self, **given | more | {"device": "cpu"})

        monkeypatch.setattr(settings, "__init__", shrunk)

    shrink(SearchSettings, TINY_SEARCH)
    shrink(CompareSettings, {"seeds": 1, "workers": 1})
    shrink(TrainSettings, {"workers": 1})
    shrink(AuditSettings, {})


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")  # of other libraries' imports
@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name)
def test_a_pages_snippets_run_in_their_order(page, tiny, faa, monkeypatch):
    monkeypatch.setenv("NO_ALBUMENTATIONS_UPDATE", "1")
    names = {}
    for language, text in snippets(page):
        if language == "python":
            code = compile(text, page.name, "exec")
            if NEEDS_RAY not in text:
                exec(code, names)
            continue
        for line in text.splitlines():
            program, *arguments = shlex.split(line, comments=True) or [""]
            if program == "python":
                assert (ROOT / arguments[0]).exists(), line
            if program and not NOT_RUN.match(f"{line} "):
                assert program == "faa", line
                code, _, errors = faa(*arguments)
                assert code == 0, f"{line}\n{errors}"


def write_ink(root, count, seed):
    """Black ink on transparency, as large textures: fine stripes in one class, and a finer check in the other."""
    rng = np.random.default_rng(seed)
    rows, columns = np.mgrid[:150, :150]
    for number in range(count):
        period = rng.uniform(2.2, 3.2)
        waves = np.sin(2 * np.pi * (columns * rng.uniform(0.9, 1) + rows * rng.uniform(0, 0.3)) / period)
        coarse = 0.25 * (number % 2) * np.sin(columns / 5 + rng.uniform(0, 6))
        alpha = Image.fromarray((255 * (0.5 + 0.25 * waves + coarse)).astype(np.uint8))
        (root / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.merge("LA", [Image.new("L", alpha.size), alpha]).save(root / f"{'ab'[number % 2]}/{number}.png")


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_the_code_for_exported_files_labels_ink_and_textures_as_predict_does(capsys):
    write_ink(Path("set"), 80, seed=0)
    write_ink(Path("new"), 10, seed=1)
    run = train_model("set", model="small", width=8, epochs=60, image_size=32, run="runs/clothing", device="cpu").run
    for name in ("clothing.onnx", "clothing.pt2", "static.onnx"):
        export_model(run, name, static=name == "static.onnx")
    predictions = predict_files(run, "new")
    assert [row.label for row in predictions] == ["a"] * 5 + ["b"] * 5
    pages = (ROOT / "docs/guide.md", ROOT / "docs/using.md")
    programs = [
        text for page in pages for language, text in snippets(page) if language == "python" and "one.jpg" in text
    ]
    assert len(programs) == 3
    for program in programs:
        for row in predictions:
            exec(program.replace("one.jpg", row.path), {})
        assert capsys.readouterr().out.split() == [row.label for row in predictions]
    moved = move_to_device_pass(torch.export.load("clothing.pt2"), "meta").module()
    assert moved(torch.zeros(2, 40, 50, 3, dtype=torch.uint8, device="meta")).is_meta


def test_the_reference_is_that_of_the_code():
    script = runpy.run_path(str(ROOT / "docs/make_reference.py"))
    assert script["FILE"].read_text(encoding="utf-8") == script["reference"](), "Run python docs/make_reference.py"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        assert not anchor or anchor in anchors(file), f"{target}#{anchor}"
