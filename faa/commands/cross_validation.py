"""`faa train --folds`: every training image's logits, from a model that has not learned from it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from faa.adapt.batch_norm import adopt_statistics
from faa.augment.baselines import Augmentation
from faa.commands.settings import TrainSettings
from faa.commands.validation import Parts
from faa.data.images import Images, Indices
from faa.evaluation.logits import Logits
from faa.parallel.pool import open_pool
from faa.parallel.units import Report
from faa.runs.models import betas_to_score
from faa.seeds import seed_of
from faa.storage import REDO, write_atomically
from faa.training.loop import Trainer, fit_reporting
from faa.training.plan import Plan
from faa.training.settings import LossForm

_ADVICE = "To shorten it, lower --folds or --epochs. If you stop, finished folds are kept."


@dataclass(frozen=True)
class _Shared:
    plan: Plan
    images: Images
    folds: Indices
    augmentation: Augmentation
    loss: LossForm
    beta: float
    seed: int
    target: Images | None
    device: torch.device


def _train_fold(shared: _Shared, fold: int, report: Report) -> bytes:
    images = shared.images[shared.folds != fold]
    trainer = Trainer(
        shared.plan.architecture,
        images,
        shared.augmentation,
        shared.plan.recipe,
        form=shared.loss,
        beta=shared.beta,
        seed=seed_of(shared.seed, fold),
        device=shared.device,
    )
    model = fit_reporting(trainer, report)
    if shared.target:
        adopt_statistics(model, shared.target, images, shared.augmentation)
    return Logits.from_model(model, shared.images[shared.folds == fold], betas_to_score(model)).to_bytes()


def out_of_fold_logits(
    settings: TrainSettings, plan: Plan, parts: Parts, augmentation: Augmentation, target: Images | None, folder: Path
) -> Logits:
    """Train the folds that `folder` doesn't hold yet, in parallel, and join all folds' logits."""
    assert parts.folds is not None
    progress = settings.progress
    files = {fold: folder / "folds" / f"{fold}.safetensors" for fold in np.unique(parts.folds).tolist() if fold >= 0}
    missing = {file: fold for fold, file in files.items() if not file.exists()}
    if len(missing) < len(files):
        progress.say(f"Continuing after {len(files) - len(missing)} finished fold(s).")
    if missing:
        total = sum(plan.recipe.images_seen(int(np.sum(parts.folds != fold))) for fold in missing.values())
        with (
            open_pool(settings, settings.device, len(missing), folder) as pool,
            progress.stage(f"Cross-validating in {len(files)} folds", total, advice=_ADVICE) as advance,
        ):
            shared = _Shared(
                plan=plan,
                images=pool.shareable(parts.train),
                folds=parts.folds,
                augmentation=augmentation,
                loss=settings.loss,
                beta=settings.beta or 0,
                seed=settings.seed,
                target=target and pool.shareable(target),
                device=pool.device,
            )
            pool.run(_train_fold, shared, missing, write_atomically, advance)
    return Logits.joined([Logits.read(file, REDO) for file in files.values()])
