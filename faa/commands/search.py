"""`faa search`: from settings to a policy file and a run folder."""

import time
from pathlib import Path

from faa import __version__
from faa.augment.files import load_policy, policy_to_json
from faa.augment.policy import Policy
from faa.budget import Budget
from faa.commands.results import SearchResult
from faa.commands.settings import SearchSettings
from faa.commands.signatures import takes
from faa.data.loading import Data, load_data
from faa.data.sources import name_of
from faa.parallel.pool import check_device, open_pool
from faa.report.page import write_search_page
from faa.runs.folder import Run, check_run_folder
from faa.runs.provenance import reference_to
from faa.search.algorithm import TRIALS, Search, read_trials
from faa.search.folds import SearchContext
from faa.search.screen import Screen
from faa.search.settings import AlgorithmSettings
from faa.search.sizing import sized
from faa.storage import check_output, write_atomically, write_output
from faa.training.plan import Plan, proxy_sides

_WORTH_RAY = 45  # seconds of budget; in less, starting workers costs more than they save


@takes(SearchSettings)
def search_policy(settings: SearchSettings) -> Policy:
    """Search an augmentation policy with Fast AutoAugment, write it to `out`, and return it."""
    return search(settings).policy


def search(settings: SearchSettings) -> SearchResult:
    progress = settings.progress
    began = progress.began or time.time()
    check_device(settings, settings.device)
    file = Path(settings.out or Path("policies", f"{name_of(settings.dataset)}.json"))
    check_output(file)
    check_run_folder(settings.run)
    source = reference_to(settings.dataset, file)

    data = load_data(settings.dataset, settings, progress, proxy_sides(settings))
    plan = Plan.of(settings, data)
    record = {"data": data.record()} | settings.identity() | plan.record()
    with Run.start("search", data.name, record, settings.run) as run:
        if all((run.path / name).exists() for name in ("policy.json", TRIALS)):
            progress.say(f"This search is already finished in {run.path}. For another, change --seed or --run.")
        else:
            write_atomically(run.path / "policy.json", policy_to_json(_find(settings, data, plan, run.path, began)))

    policy = load_policy(run.path / "policy.json")
    # How to read these images again. That depends on where they and the file are, and not on the search.
    policy.provenance["dataset"] |= settings.layout() | {"fit": data.decoding.fit, "source": source}
    write_output(file, policy_to_json(policy), progress)
    write_search_page(run.path, data, policy)
    return SearchResult(policy, file, run.path, data)


def _find(settings: SearchSettings, data: Data, plan: Plan, folder: Path, began: float) -> Policy:
    budget = Budget.of(settings, began)
    if budget and budget.seconds < _WORTH_RAY and not (settings.workers or settings.ray_address):
        settings = settings.model_copy(update={"workers": 1})
    units = settings.folds * settings.rounds
    with open_pool(settings, settings.device, units, settings.network.per_gpu, folder) as pool:
        context = SearchContext(data.train.loaded(), plan, settings.narrowed_to(AlgorithmSettings), pool.device)
        if budget:
            context = sized(context, pool, budget, folder)
        settings.progress.say(_announcement(context))
        policy = Search(context, data.classes, folder, pool, settings.progress, budget).fast_autoaugment()
    provenance = {
        "dataset": data.record(),
        "settings": settings.identity() | context.settings.identity() | context.plan.record(),
        "trials": len(read_trials(folder)),
        "screen": [line.strip() for line in Screen.read(folder).in_words()] if settings.method.screens else [],
        "seed": settings.seed,
        "faa": __version__,
        "device": pool.device.type,
        "seconds": round(time.time() - began, 1),
    }
    return policy.model_copy(update={"provenance": provenance})


def _announcement(context: SearchContext) -> str:
    settings = context.settings
    trials = "as many as fit" if settings.time_budget else settings.trials
    return (
        f"Searching on {context.device} with {settings.folds} fold model(s) of {context.plan.recipe.epochs} epochs, "
        f"and {settings.rounds} chain(s) on each. Trials in a chain: {trials}. "
        f"Held-out images to a trial: {settings.slice or 'all'}."
    )
