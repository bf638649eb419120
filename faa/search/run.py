"""`faa search`: from settings to a policy file and a run folder."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faa import __version__
from faa.augment.files import load_policy, policy_to_json, save_policy
from faa.augment.policy import Policy
from faa.budget import Budget
from faa.data.loading import Data, load_data
from faa.data.settings import DatasetLike, DataSettings
from faa.data.sources import name_of
from faa.progress import Progress
from faa.runs import Run, check_run_folder
from faa.search.algorithm import TRIALS, Search, read_trials
from faa.search.folds import Context, fold_recipe
from faa.search.screen import Screen
from faa.search.settings import PAPER_PRESET, SearchSettings
from faa.search.sizing import sized
from faa.search.workers import check_device, open_pool
from faa.storage import check_output, write_atomically
from faa.training.plan import Plan
from faa.training.provenance import reference_to

_WORTH_RAY = 45  # seconds of budget; in less, starting workers costs more than they save


@dataclass(frozen=True)
class Found:
    policy: Policy
    file: Path
    run: Path
    data: Data


def run_search(
    dataset: DatasetLike,
    *,
    out: str | os.PathLike[str] | None = None,
    run: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
    began: float | None = None,
    **options: Any,
) -> Found:
    """A time budget counts from `began`, or else from now."""
    began, progress = began or time.time(), progress or Progress()
    data_settings = DataSettings.take_from(options, subset=4000)
    settings = SearchSettings(**PAPER_PRESET | options if options.get("preset") == "paper" else options)
    check_device(settings, settings.device)
    file = Path(out or Path("policies", f"{name_of(dataset)}.json"))
    check_output(file)
    check_run_folder(run)
    source = reference_to(dataset, file)

    data = load_data(dataset, data_settings, progress)
    plan = Plan.of(settings, data, fold_recipe(settings, len(data.train)))
    with Run.start("search", data.name, {"data": data.record(), **_record(settings, plan)}, run) as held:
        folder = held.path
        if all((folder / name).exists() for name in ("policy.json", TRIALS)):
            progress.say(f"This search is already finished in {folder}. For another, change --seed or --run.")
        else:
            policy = _search(data, plan, settings, folder, began, progress)
            write_atomically(folder / "policy.json", policy_to_json(policy))

    policy = load_policy(folder / "policy.json")
    # How to read these images again. That depends on where they and the file are, and not on the search.
    policy.provenance["dataset"] |= data_settings.layout() | {"fit": data.decoding.fit, "source": source}
    if kept := save_policy(policy, file):
        progress.say(f"What was in {file} is now in {kept}.")
    return Found(policy, file, folder, data)


def _record(settings: SearchSettings, plan: Plan) -> dict[str, Any]:
    elsewhere = {"model", "width", "epochs", "workers", "device", "ray_address"}  # in the plan, or of no consequence
    return settings.model_dump(mode="json", exclude=elsewhere) | {"trials": settings.most_trials} | plan.record()


def _search(data: Data, plan: Plan, settings: SearchSettings, folder: Path, began: float, progress: Progress) -> Policy:
    budget = Budget(settings.time_budget, began) if settings.time_budget else None
    if budget and budget.seconds < _WORTH_RAY and not (settings.workers or settings.ray_address):
        settings = settings.model_copy(update={"workers": 1})
    with open_pool(settings, settings.device, settings.folds * settings.rounds, settings.model == "small") as pool:
        context = Context(data.train.loaded(), plan, settings, pool.device)
        context = sized(context, pool, budget, folder) if budget else context
        plan, settings = context.plan, context.settings
        trials, images = "as many as fit" if budget else settings.trials, settings.slice or "all"
        progress.say(
            f"Searching on {pool.device} with {settings.folds} fold model(s) of {plan.recipe.epochs} epochs, and "
            f"{settings.rounds} chain(s) on each. Trials in a chain: {trials}. Held-out images to a trial: {images}."
        )
        policy = Search(context, data.classes, folder, pool, progress, budget).fast_autoaugment()
    provenance = {
        "dataset": data.record(),
        "settings": _record(settings, plan),
        "trials": len(read_trials(folder)),
        "screen": [] if settings.paper else [line.strip() for line in Screen.read(folder).in_words()],
        "seed": settings.seed,
        "faa": __version__,
        "device": pool.device.type,
        "seconds": round(time.time() - began, 1),
    }
    return policy.model_copy(update={"provenance": provenance})
