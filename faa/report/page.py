"""A run as one HTML page that needs no other file."""

import base64
import io
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

from faa.augment.baselines import Augmentation, resolve
from faa.augment.policy import Policy
from faa.data.images import Images
from faa.data.loading import Data
from faa.evaluation.comparison import Comparison
from faa.evaluation.sweep import Evaluation
from faa.report import plots
from faa.report.policy import before_and_after, beside_the_target
from faa.search.algorithm import read_trials
from faa.storage import reading_stored, write_atomically

PAGE = "report.html"


def write_search_page(folder: Path, data: Data, policy: Policy, target: Images | None) -> None:
    trials = read_trials(folder)
    plot = _figure(plots.trials_plot(trials)) if len(trials) else None
    augmentation = resolve(policy)
    rows = beside_the_target(augmentation, data, target) if target else {}
    _write(
        folder / PAGE,
        "Search",
        data,
        augmentation,
        trials=plot,
        policy="searched",
        differences=policy.provenance["target"]["differences"] if target else None,
        matched=[(label, _picture(_side_by_side(row))) for label, row in rows.items()],
    )


def is_current(folder: Path, data: Data) -> bool:
    """Test images may have been added since the page was written."""
    file = folder / PAGE
    return file.exists() and data.test.fingerprint().encode() in file.read_bytes()


def write_training_page(
    folder: Path, data: Data, augmentation: Augmentation, evaluation: Evaluation, notes: list[str]
) -> None:
    test = data.test
    pixels, _ = test[np.array([mistake.row for mistake in evaluation.mistakes], np.int64)].tensors(torch.device("cpu"))
    _write(
        folder / PAGE,
        "Training",
        data,
        augmentation,
        evaluation=evaluation,
        notes=notes,
        stops=[vars(scores) | {"beta": f"{beta:.12g}"} for beta, scores in evaluation.sweep.items()],
        start=list(evaluation.sweep).index(evaluation.shown_beta),
        mistakes=[
            (mistake, test.name_of(mistake.row), _picture(image))
            for mistake, image in zip(evaluation.mistakes, pixels, strict=True)
        ],
        curves=_figure(plots.history_plot(_history(folder))),
    )


def _history(folder: Path) -> pd.DataFrame:
    with reading_stored(folder / "history.csv", "The model is whole, but its report can't be drawn without that."):
        return pd.read_csv(folder / "history.csv", usecols=["epoch", "loss", "accuracy", "validation"])


def write_comparison_page(comparison: Comparison) -> None:
    file = comparison.file.with_suffix(".html")
    plot = _figure(plots.comparison_plot(comparison))
    _write(file, "Comparison", comparison.data, comparison.augmentation, arms=comparison.arms, curves=plot)


def _write(file: Path, kind: str, data: Data, augmentation: Augmentation, **sections: Any) -> None:
    splits = {"Train": data.train, "Validation": data.validation, "Test": data.test}
    labels, versions = before_and_after(augmentation, data, seed=0)
    screen = augmentation.policy.provenance.get("screen") if augmentation.policy else None
    common = {
        "title": f"{kind} on {data.name}",
        "data": data,
        "counts": {name: images.counts(len(data.classes)).tolist() for name, images in splits.items() if images},
        "order": np.argsort(-data.counts, kind="stable").tolist(),
        "screen": screen if isinstance(screen, list) else [],
        "policy": augmentation.name,
        "uses": augmentation.program.uses(),
        "strips": [(label, _picture(_side_by_side(row))) for label, row in zip(labels, versions, strict=True)],
    }
    source = resources.files("faa.report").joinpath("page.html").read_text(encoding="utf-8")
    write_atomically(file, jinja2.Template(source, autoescape=True).render(common | sections))


def _side_by_side(images: Tensor) -> Tensor:
    return torch.cat(list(torch.nn.functional.pad(images, (0, images.shape[-1] // 24 + 1), value=1)), 2)


def _picture(image: Tensor) -> str:
    """From floats (C, H, W)."""
    picture = Image.fromarray((255 * image).round().byte().permute(1, 2, 0).squeeze(2).numpy())
    buffer = io.BytesIO()
    kind = "png" if picture.height <= 64 else "jpeg"
    picture.thumbnail((2000, 160))
    picture.save(buffer, kind, quality=85)
    return _uri(kind, buffer.getvalue())


def _figure(figure: Figure) -> str:
    return _uri("png", plots.png(figure))


def _uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
