"""The commands that train models, and so take time and a run folder."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from faa.cli import flags
from faa.cli.calls import given, output
from faa.cli.flags import flag


def search(
    context: typer.Context,
    dataset: flags.Dataset,
    out: Annotated[Path | None, flag("Where to write the policy.", default="policies/<dataset>.json")] = None,
    preset: Annotated[str | None, flag("paper: the published algorithm and settings. Needs a GPU or days.")] = None,
    folds: Annotated[int | None, flag("K: splits, each with a model of its own.", default="5")] = None,
    rounds: Annotated[int | None, flag("T: TPE chains on each fold.", default="2")] = None,
    trials: Annotated[int | None, flag("B: candidates in each chain.", default="200")] = None,
    top: Annotated[int | None, flag("N: candidates kept from each chain.", default="10")] = None,
    slice: Annotated[int | None, flag("Held-out images that score a candidate.", default="256; paper: all")] = None,
    objective: Annotated[
        str | None, flag("budgeted, mean-loss or any-of-five.", default="budgeted; paper: mean-loss")
    ] = None,
    exclude: flags.Exclude = None,
    model: Annotated[str | None, flag(f"Fold model: {flags.MODELS}", default="small; paper: wrn-40-2")] = None,
    width: flags.Width = None,
    epochs: Annotated[int | None, flag("Epochs of each fold model.", default="20 to 60; paper: 200")] = None,
    data_dir: flags.DataDir = None,
    only: flags.Only = None,
    columns: flags.Columns = None,
    group_by: flags.GroupBy = None,
    class_level: flags.ClassLevel = None,
    image_size: flags.ImageSize = None,
    fit: flags.Fit = None,
    imbalance: flags.Imbalance = None,
    subset: flags.Subset = None,
    skip_broken: flags.SkipBroken = False,
    seed: flags.Seed = 0,
    time_budget: flags.TimeBudget = None,
    device: flags.Device = "auto",
    workers: flags.Workers = None,
    threads: flags.Threads = None,
    ray_address: flags.RayAddress = None,
    run: flags.RunFolder = None,
    as_json: flags.Json = False,
) -> None:
    """Search an augmentation policy for a data set, with Fast AutoAugment."""
    from faa import api

    found = api.search(**given(context), began=context.obj)
    count, seconds = len(found.policy.sub_policies), found.policy.provenance["seconds"]
    output(
        as_json,
        {"policy": str(found.file), "run": str(found.run), "sub_policies": count, "seconds": seconds},
        f"Wrote {count} sub-policies to {found.file}. Report: {found.run / 'report.html'}",
        f"Next: faa train --policy {shlex.quote(str(found.file))} --yoto" + " --skip-broken" * skip_broken,
    )


def train(
    context: typer.Context,
    dataset: flags.PolicysDataset = None,
    policy: Annotated[str | None, flag(flags.POLICY, default="crop")] = None,
    yoto: Annotated[bool, typer.Option("--yoto", help="Train one model for every class-balance setting β.")] = False,
    beta: Annotated[float | None, flag("Train for one β, from 0 (plain) to 1 (inverse class frequency).")] = None,
    loss: Annotated[str | None, flag("How β acts: offset or weights.", default="offset; paper: weights")] = None,
    preset: Annotated[str | None, flag("paper: the YOTO reference's recipe, dial and augmentation.")] = None,
    metric: Annotated[str | None, flag(flags.METRICS, "Choosing β", default="balanced_accuracy")] = None,
    hold_out: Annotated[
        float | None, flag("Share to validate on, if there is no validation split.", "Choosing β", default="0.1")
    ] = None,
    retrain: Annotated[
        bool, typer.Option("--retrain", help="Then train again, on those images too.", rich_help_panel="Choosing β")
    ] = False,
    exclude: flags.Exclude = None,
    model: Annotated[str, flag(flags.MODELS, default=True)] = "resnet18",
    pretrained: Annotated[bool, typer.Option("--pretrained", help="Fine-tune timm's ImageNet weights.")] = False,
    weights: Annotated[Path | None, flag("Fine-tune the timm weights in this file, with no download.")] = None,
    width: flags.Width = None,
    epochs: flags.Epochs = None,
    data_dir: flags.DataDir = None,
    only: flags.Only = None,
    columns: flags.Columns = None,
    group_by: flags.GroupBy = None,
    class_level: flags.ClassLevel = None,
    image_size: flags.TrainingSize = None,
    fit: flags.Fit = None,
    imbalance: flags.Imbalance = None,
    subset: flags.TrainingSubset = None,
    skip_broken: flags.SkipBroken = False,
    seed: flags.Seed = 0,
    time_budget: flags.TimeBudget = None,
    device: flags.Device = "auto",
    run: flags.RunFolder = None,
    as_json: flags.Json = False,
) -> None:
    """Train a classifier: with YOTO, a fixed β, or plain cross-entropy."""
    from faa.api import train_model
    from faa.training.team import is_follower

    options = given(context)
    if is_follower():  # under torchrun, the first process speaks for all
        del options["progress"]
        train_model(**options)
        return
    trained = train_model(**options, began=context.obj)
    output(
        as_json,
        {"run": str(trained.run), "classes": trained.classes, "chosen_beta": trained.model.chosen_beta},
        f"The model is in {trained.run}. Report: {trained.run / 'report.html'}",
        f"Next: faa eval {shlex.quote(str(trained.run))}",
    )


def compare(
    context: typer.Context,
    policy: Annotated[str, flag(flags.POLICY)],
    dataset: flags.PolicysDataset = None,
    seeds: Annotated[int | None, flag("Trainings of each arm.", default="3")] = None,
    exclude: flags.Exclude = None,
    model: Annotated[str, flag(flags.MODELS, default=True)] = "small",
    width: flags.Width = None,
    epochs: flags.Epochs = None,
    data_dir: flags.DataDir = None,
    only: flags.Only = None,
    columns: flags.Columns = None,
    group_by: flags.GroupBy = None,
    class_level: flags.ClassLevel = None,
    image_size: flags.ImageSize = None,
    fit: flags.Fit = None,
    imbalance: flags.Imbalance = None,
    subset: flags.Subset = None,
    skip_broken: flags.SkipBroken = False,
    seed: flags.Seed = 0,
    device: flags.Device = "auto",
    workers: flags.Workers = None,
    threads: flags.Threads = None,
    ray_address: flags.RayAddress = None,
    run: flags.RunFolder = None,
    as_json: flags.Json = False,
) -> None:
    """Check whether a policy beats crop, crop-flip, TrivialAugment and a random policy."""
    from faa.api import compare_policy
    from faa.report import plots, tables

    options = given(context)
    result = compare_policy(options.pop("dataset", None), **options)
    plot = result.file.with_suffix(".png")
    plots.save(plots.comparison_plot(result), plot)
    output(
        as_json,
        result.record() | {"plot": str(plot)},
        tables.comparison_table(result),
        f"Plot: {plot}",
        f"Report: {plot.with_suffix('.html')}",
    )
