"""`faa search`: from settings to a policy file and a run folder."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from faa import __version__
from faa.augment.files import load_policy, policy_to_json
from faa.augment.policy import Policy
from faa.budget import Budget
from faa.commands.results import SearchResult
from faa.commands.settings import SearchSettings
from faa.commands.signatures import takes
from faa.data.images import Images
from faa.data.loading import Data, load_data
from faa.data.sources import name_of
from faa.data.unlabelled import load_target
from faa.models.architecture import stem_stride
from faa.parallel.pool import check_device, open_pool
from faa.parallel.units import Pool
from faa.progress import Progress, Quiet
from faa.report.page import write_search_page
from faa.runs.folder import Run, check_run_folder
from faa.runs.provenance import reference_to
from faa.search.algorithm import TRIALS, Search, read_trials
from faa.search.differences import differences
from faa.search.folds import SearchContext
from faa.search.screen import Screen
from faa.search.settings import AlgorithmSettings
from faa.search.sizing import sized
from faa.search.words import differences_in_words, screen_in_words, sites_in_words
from faa.storage import check_output, write_atomically, write_output
from faa.training.plan import Plan, larger_sides, proxy_sides

_WORTH_RAY = 45  # seconds of budget; in less, starting workers costs more than they save
_WORTH_ENLARGING = 1.25  # times the side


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
    target = _target(settings, data, progress)
    plan = Plan.of(settings, data)
    record = {"data": data.record(), "target": target and target.fingerprint()} | settings.identity() | plan.record()
    with Run.start("search", data.name, record, settings.run) as run:
        if all((run.path / name).exists() for name in ("policy.json", TRIALS)):
            progress.say(f"This search is already finished in {run.path}. For another, change --seed or --run.")
        else:
            found = _find(settings, data, target, plan, run.path, began)
            write_atomically(run.path / "policy.json", policy_to_json(found))

    policy = load_policy(run.path / "policy.json")
    # How to read these images again. That depends on where they and the file are, and not on the search.
    policy.provenance["dataset"] |= settings.layout() | {"fit": data.decoding.fit, "source": source}
    if settings.target:
        policy.provenance["target"]["source"] = reference_to(Path(settings.target), file)
    write_output(file, policy_to_json(policy), progress)
    write_search_page(run.path, data, policy, target)
    return SearchResult(policy, file, run.path, data)


def _target(settings: SearchSettings, data: Data, progress: Progress) -> Images | None:
    return load_target(settings.target, data.decoding, settings, progress) if settings.target else None


def _find(
    settings: SearchSettings, data: Data, target: Images | None, plan: Plan, folder: Path, began: float
) -> Policy:
    progress = settings.progress
    budget = Budget.of(settings, began)
    if budget and budget.seconds < _WORTH_RAY and not (settings.workers or settings.ray_address):
        settings = settings.model_copy(update={"workers": 1})
    algorithm = settings.narrowed_to(AlgorithmSettings)
    if settings.network.pretrained and not budget:
        algorithm = algorithm.for_large_images()
    units = settings.folds * settings.rounds
    with open_pool(settings, settings.device, units, settings.network.per_gpu, folder) as pool:
        context = SearchContext(pool.shareable(data.train), plan, algorithm, pool.device, target)
        if budget:
            context = sized(context, pool, budget, folder)
        progress.say(_announcement(context))
        first = Search(context, data.classes, folder, pool, progress, budget, _enlarged(settings, context, pool))
        policy, context = first.fast_autoaugment()
        sites = sites_in_words(first.leave_sites_out())
    screen = screen_in_words(Screen.read(folder), context) if settings.method.screens else []
    provenance = {
        "dataset": data.record(),
        "settings": settings.identity() | context.settings.identity() | context.plan.record(),
        "trials": len(read_trials(folder)),
        "screen": [line.strip() for line in (*screen, *sites)],
        "seed": settings.seed,
        "faa": __version__,
        "device": pool.device.type,
        "seconds": round(time.time() - began, 1),
    }
    if sites:
        progress.say("\n".join(sites))
    if target:
        in_words = differences_in_words(policy, differences(data.train, target))
        provenance["target"] = {"images": len(target), "differences": in_words}
        progress.say(in_words)
    return policy.model_copy(update={"provenance": provenance})


def _enlarged(settings: SearchSettings, context: SearchContext, pool: Pool) -> Iterator[SearchContext]:
    """The same search on ever larger images, as far as they have more to show."""
    if settings.image_size or settings.time_budget:
        return
    size = context.plan.architecture.image_size
    quiet = Quiet(settings.progress)
    for sides in larger_sides(settings.network):
        data = load_data(settings.dataset, settings, quiet, sides)
        if data.image_size < _WORTH_ENLARGING * size:
            return
        size = data.image_size
        plan = Plan.of(settings, data)
        # With the usual stride, our networks would bring the images down to a thumbnail's size again.
        architecture = replace(plan.architecture, stride=stem_stride(size // 2))
        yield replace(
            context,
            images=pool.shareable(data.train),
            plan=replace(plan, architecture=architecture),
            settings=context.settings.for_large_images(),
            target=_target(settings, data, quiet),
            enlarged=True,
        )


def _announcement(context: SearchContext) -> str:
    settings = context.settings
    trials = "as many as fit" if settings.time_budget else settings.trials
    models = (
        "pretrained fold model(s)"
        if context.fits_heads_only
        else f"fold model(s) of {context.plan.recipe.epochs} epochs"
    )
    return (
        f"Searching on {context.device} with {settings.folds} {models}, "
        f"and {settings.rounds} chain(s) on each. Trials in a chain: {trials}. "
        f"Held-out images to a trial: {settings.slice or 'all'}."
    )
