"""`faa search`: from settings to a policy file and a run folder."""

import os
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from faa import __version__
from faa.augment.files import load_policy, save_policy
from faa.augment.policy import Policy
from faa.data.loading import Data, DatasetLike, DataSettings, load_data, name_of, path_of
from faa.devices import pick_device
from faa.progress import Progress
from faa.runs import Run, check_run_folder
from faa.search.algorithm import Search
from faa.search.folds import Context, fold_recipe
from faa.search.screen import Screen
from faa.search.settings import PAPER_PRESET, SearchSettings
from faa.search.workers import open_pool
from faa.storage import check_output
from faa.training.plan import Plan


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
    **options: Any,
) -> Found:
    began, progress = time.monotonic(), progress or Progress()
    data_settings = DataSettings.take_from(options, subset=4000)
    settings = SearchSettings(**PAPER_PRESET | options if options.get("preset") == "paper" else options)
    device = pick_device(settings.device)
    file = Path(out or Path("policies", f"{name_of(dataset)}.json"))
    check_output(file)
    check_run_folder(run)
    source = _source(dataset, file)

    data = load_data(dataset, data_settings, progress)
    plan = Plan.of(settings, data, fold_recipe(settings, len(data.train)))
    record = settings.model_dump(mode="json", exclude={"model", "width", "epochs", "workers", "device"}) | plan.record()
    searched = data.record()
    folder = Run.start("search", data.name, {"data": searched, **record}, run).path

    if (folder / "policy.json").exists():
        progress.say(f"This search is already finished in {folder}. For another, change --seed or --run.")
    else:
        progress.say(
            f"Searching on {device}: {settings.folds} fold model(s) of {plan.recipe.epochs} epochs, then "
            f"{settings.rounds} × {settings.trials} trials on each, scored on "
            f"{f'up to {settings.slice}' if settings.slice else 'all'} training images that its model hasn't seen."
        )
        with open_pool(settings, device, settings.folds * settings.rounds) as pool:
            policy = Search(
                Context(data.train.loaded(), plan, settings, device), data.classes, folder, pool, progress
            ).fast_autoaugment()
        provenance = {
            "dataset": searched,
            "settings": record,
            "screen": [] if settings.paper else [line.strip() for line in Screen.read(folder).in_words()],
            "seed": settings.seed,
            "faa": __version__,
            "device": device.type,
            "seconds": round(time.monotonic() - began, 1),
        }
        save_policy(policy.model_copy(update={"provenance": provenance}), folder / "policy.json")

    policy = load_policy(folder / "policy.json")
    policy.provenance["dataset"]["source"] = source  # this depends on where the file goes
    if kept := save_policy(policy, file):
        progress.say(f"What was in {file} is now in {kept}.")
    return Found(policy, file, folder, data)


def _source(dataset: DatasetLike, policy_file: Path) -> str | None:
    """How `faa train` finds the data set again: its name, or its path from the policy file."""
    if given := path_of(dataset):
        path = Path(os.path.relpath(given.resolve(), policy_file.resolve().parent)).as_posix()
        return path if path.startswith(".") else f"./{path}"
    return dataset if isinstance(dataset, str) else None
