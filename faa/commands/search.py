"""`faa search`: from settings to a policy file and a run folder."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from faa import __version__
from faa.adapt.differences import describe_differences
from faa.adapt.images import load_target
from faa.adapt.policy import matched_policy
from faa.augment.crop_names import TrainingCrop, choose_crop
from faa.augment.files import load_policy, policy_to_json
from faa.augment.policy import Policy
from faa.budget import Budget
from faa.commands.results import SearchResult
from faa.commands.settings import SearchSettings
from faa.commands.signatures import takes
from faa.data.annotated import Loaded, load_annotated
from faa.data.decode.decoding import Decoding, Sides
from faa.data.duplicates.clusters import in_clusters
from faa.data.images import Images
from faa.data.opening import name_of
from faa.data.settings import Task
from faa.models.architecture import stem_stride
from faa.parallel.pool import check_device, open_pool
from faa.progress import Progress, Quiet
from faa.report.page import write_search_page
from faa.report.search import announcement, findings, gains_table
from faa.runs.folder import Run, check_run_folder
from faa.runs.provenance import reference_to
from faa.search.context import SearchContext
from faa.search.evidence import GAINS_FILE, Evidence, write_gains
from faa.search.map import Search
from faa.search.policies import default_policy, paper_policy
from faa.search.settings import AlgorithmSettings
from faa.search.sizing import sized
from faa.search.study import TRIALS_FILE, read_trials, write_trials
from faa.storage import check_output, write_atomically, write_output
from faa.training.plan import Plan, proxy_sides, training_sides
from faa.training.recipes import FINE_TUNE, FROM_SCRATCH

_WORTH_RAY = 45  # seconds of budget; in less, starting workers costs more than they save
_REPORT_SECONDS = 3  # of a budget, to merge, draw the page and leave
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

    loaded = load_annotated(settings.dataset, settings, progress, partial(_sides, settings), file)
    settings = settings.for_task(loaded.task)
    if settings.network.pretrained and not settings.time_budget:
        settings = settings.for_large_images(loaded.task == "dense")
    data = loaded.data
    target = _target(settings, data.decoding, progress)
    plan = Plan.from_settings(settings, data)
    record = {"data": data.record(), "target": target and target.fingerprint()} | settings.identity() | plan.record()
    with Run.start("search", data.name, record, settings.run) as run:
        if all((run.path / name).exists() for name in ("policy.json", TRIALS_FILE, GAINS_FILE)):
            progress.say(f"This search is already finished in {run.path}. For another, change --seed or --run.")
        else:
            found = _find(settings, loaded, plan, run.path, began)
            write_atomically(run.path / "policy.json", policy_to_json(found))

    policy = load_policy(run.path / "policy.json")
    # How to read these images again. That depends on where they and the file are, and not on the search.
    policy.provenance["dataset"] |= settings.layout() | {"fit": data.decoding.fit, "source": source}
    if settings.masks:
        policy.provenance["dataset"]["masks"] = reference_to(Path(settings.masks), file)
    if settings.target:
        policy.provenance["target"]["source"] = reference_to(Path(settings.target), file)
    write_output(file, policy_to_json(policy), progress)
    write_search_page(run.path, data, policy, target)
    return SearchResult(policy, file, run.path, data)


def _target(settings: SearchSettings, decoding: Decoding, progress: Progress) -> Images | None:
    return load_target(settings.target, decoding, settings, progress) if settings.target else None


def _sides(settings: SearchSettings, task: Task) -> Sides:
    return proxy_sides(settings.for_task(task), task)


def _with_workers(settings: SearchSettings, budget: Budget | None) -> SearchSettings:
    """One process does all, where starting workers would cost more than they save.

    A frozen network's passes use all cores as threads, and need no copy of it in each worker.
    """
    if settings.workers or settings.ray_address:
        return settings
    if settings.network.pretrained and not settings.callbacks and "threads" not in settings.model_fields_set:
        return settings.model_copy(update={"workers": 1, "threads": torch.get_num_threads()})
    return settings.model_copy(update={"workers": 1}) if budget and budget.seconds < _WORTH_RAY else settings


def _find(settings: SearchSettings, loaded: Loaded, plan: Plan, folder: Path, began: float) -> Policy:
    data = loaded.data
    budget = Budget.from_settings(settings, began - _REPORT_SECONDS)
    settings = _with_workers(settings, budget)
    algorithm = settings.narrowed_to(AlgorithmSettings)
    units = settings.folds * settings.rounds
    with open_pool(settings, settings.device, units, folder) as pool:
        context = SearchContext(
            pool.shareable(in_clusters(data.train, settings.ignore_copies)), plan, algorithm, pool.device
        )
        search = Search(context, pool, folder, settings.progress, budget)
        if budget:
            search = sized(search, budget, objectives=3 if settings.target else 1)
        settings.progress.say(announcement(search.context))
        if settings.method.measures_symmetries:
            training_size = loaded.opened.decoding(training_sides(settings.network, pool.device)).side
            search, evidence = _measure(search, settings, loaded, training_size)
            policy = _by_evidence(search, evidence, settings, training_size, data.classes)
        else:
            evidence = None
            policy = paper_policy(search)
    write_gains(folder, evidence)
    write_trials(folder, settings.top)
    provenance = {
        "dataset": data.record(),
        "settings": settings.identity() | search.context.settings.identity() | search.context.plan.record(),
        "trials": len(read_trials(folder)),
        "seed": settings.seed,
        "faa": __version__,
        "device": pool.device.type,
        "seconds": round(time.time() - began, 1),
    }
    return policy.model_copy(update={"provenance": policy.provenance | provenance})


def _measure(search: Search, settings: SearchSettings, loaded: Loaded, size: int) -> tuple[Search, Evidence]:
    """If the features explain nothing, look once more at the `size` that a training would take.

    Pretrained weights then give their last layer, which sees small defects that the middle one doesn't.
    """
    evidence = Evidence.measure(search)
    goes_deeper = settings.network.pretrained and not (settings.has_trained_network or search.context.is_dense)
    if evidence.beats_chance or search.budget or not (goes_deeper or size >= _WORTH_ENLARGING * evidence.image_size):
        return search, evidence
    settings.progress.say(
        f"At {evidence.image_size} px the features don't explain the targets. "
        f"Trying {size} px{', and the last layer' if goes_deeper else ''}."
    )
    larger = loaded.again(Quiet(settings.progress), Sides(size, size))
    plan = Plan.from_settings(settings, larger)
    # With the usual stride, our networks would bring the images down to a thumbnail's size again.
    architecture = replace(plan.architecture, stride=stem_stride(size // 2))
    context = replace(
        search.context,
        images=search.pool.shareable(in_clusters(larger.train, settings.ignore_copies)),
        plan=replace(plan, architecture=architecture),
        settings=search.context.settings.for_large_images(search.context.is_dense),
        depth="last" if goes_deeper else "middle",
    )
    search = replace(search, context=context, prefix=f"{size}px-")
    return search, Evidence.measure(search)


def _by_evidence(
    search: Search, evidence: Evidence, settings: SearchSettings, training_size: int, classes: tuple[str, ...]
) -> Policy:
    progress = settings.progress
    context = search.context
    default_crop = _training_crop(settings, training_size)
    lines = findings(evidence, context, classes, default_crop)
    progress.say("\n".join([*lines, *(gains_table(evidence) if evidence.beats_chance else ())]))
    crop = evidence.crop(default_crop)
    provenance: dict[str, object] = {"findings": lines}
    if target := _target(settings, context.plan.decoding, Quiet(progress)):
        policy = matched_policy(search, evidence, crop, target)
        description = describe_differences(policy, context.images, target)
        provenance["target"] = {"images": len(target), "differences": description}
        progress.say(description)
    else:
        policy = default_policy(search, evidence, crop)
        if evidence.beats_chance and not policy.sub_policies:
            lines.append("No candidate was tolerated, so the policy has no sub-policies. More --trials may find some.")
            progress.say(lines[-1])
    return policy.model_copy(update={"provenance": provenance})


def _training_crop(settings: SearchSettings, size: int) -> TrainingCrop:
    """Return the crop that `faa train` would take with the same flags."""
    recipe = FINE_TUNE if settings.network.pretrained else FROM_SCRATCH
    return choose_crop("crop", recipe.crop, size)
