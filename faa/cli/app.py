"""The commands: flags in, a table or JSON out."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from faa import __version__
from faa.cli import flags
from faa.cli.flags import flag
from faa.errors import InputError, RunError

app = typer.Typer(
    help="Find the right image augmentation for a data set, and train a classifier that copes with rare classes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app(prog_name="faa")
    except (InputError, RunError, OSError) as error:
        from faa.cli.terminal import TerminalProgress

        TerminalProgress().say(f"Error: {error}", "red")
        sys.exit(2 if isinstance(error, InputError) else 1)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"faa {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    pass


def _options(context: typer.Context) -> dict[str, Any]:
    """The flags that were given, as keyword arguments of the function that does the work."""
    from faa.cli.terminal import TerminalProgress

    given = {name: value for name, value in context.params.items() if value is not None and name != "as_json"}
    return given | {"progress": TerminalProgress()}


def _show(as_json: bool, result: dict[str, Any], *for_people: Any) -> None:
    from rich.console import Console

    from faa.report.words import printable

    if as_json:
        print(json.dumps(result, allow_nan=False))
        return
    console = Console(markup=False, highlight=False, emoji=False)
    for item in for_people:
        console.print(printable(item) if isinstance(item, str) else item, soft_wrap=isinstance(item, str))


@app.command()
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
    image_size: flags.ImageSize = None,
    imbalance: flags.Imbalance = None,
    subset: flags.Subset = None,
    skip_broken: flags.SkipBroken = False,
    seed: flags.Seed = 0,
    device: flags.Device = "auto",
    workers: flags.Workers = None,
    threads: flags.Threads = None,
    run: flags.RunFolder = None,
    as_json: flags.Json = False,
) -> None:
    """Search an augmentation policy for a data set, with Fast AutoAugment."""
    from faa.search.run import run_search

    found = run_search(**_options(context))
    count, seconds = len(found.policy.sub_policies), found.policy.provenance["seconds"]
    _show(
        as_json,
        {"policy": str(found.file), "run": str(found.run), "sub_policies": count, "seconds": seconds},
        f"Wrote {count} sub-policies to {found.file}. Every trial is in {found.run / 'trials.csv'}.",
        f"Next: faa train --policy {shlex.quote(str(found.file))} --yoto",
    )


@app.command()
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
    width: flags.Width = None,
    epochs: flags.Epochs = None,
    data_dir: flags.DataDir = None,
    image_size: flags.TrainingSize = None,
    imbalance: flags.Imbalance = None,
    subset: flags.TrainingSubset = None,
    skip_broken: flags.SkipBroken = False,
    seed: flags.Seed = 0,
    device: flags.Device = "auto",
    run: flags.RunFolder = None,
    as_json: flags.Json = False,
) -> None:
    """Train a classifier: with YOTO, a fixed β, or plain cross-entropy."""
    from faa.training.run import train_model

    trained = train_model(**_options(context))
    _show(
        as_json,
        {"run": str(trained.run), "classes": trained.classes, "chosen_beta": trained.model.chosen_beta},
        f"The model is in {trained.run}.",
        f"Next: faa eval {shlex.quote(str(trained.run))}",
    )


@app.command("eval")
def evaluate(
    run: Annotated[Path, typer.Argument(help="A folder that `faa train` wrote.", show_default=False)],
    beta: Annotated[
        list[float] | None, flag("A β to score at; may be repeated.", default="nine along the dial")
    ] = None,
    dataset: Annotated[str | None, flag("Where the run's data set is, if it has moved.", "Data")] = None,
    data_dir: flags.DataDir = None,
    skip_broken: flags.SkipBroken = False,
    device: flags.Device = "auto",
    as_json: flags.Json = False,
) -> None:
    """Score a trained model on the test split, along its β dial."""
    from faa.cli.terminal import TerminalProgress
    from faa.report import plots, tables
    from faa.report.evaluation import evaluation_plot
    from faa.runs import Run, digest
    from faa.storage import check_writable, write_json
    from faa.training.evaluation import evaluate

    check_writable(Run.open("train", run).path)
    result = evaluate(
        run,
        beta or (),
        dataset=dataset,
        data_dir=data_dir,
        skip_broken=skip_broken,
        device=device,
        progress=TerminalProgress(),
    )
    plot = run / (f"eval-{digest([beta, dataset])}.png" if beta or dataset else "eval.png")
    write_json(plot.with_suffix(".json"), result.record())
    plots.save(evaluation_plot(result), plot)
    _show(as_json, result.record(), tables.sweep_table(result), tables.class_table(result), f"Plot: {plot}")


@app.command()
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
    image_size: flags.ImageSize = None,
    imbalance: flags.Imbalance = None,
    subset: flags.Subset = None,
    skip_broken: flags.SkipBroken = False,
    seed: flags.Seed = 0,
    device: flags.Device = "auto",
    workers: flags.Workers = None,
    threads: flags.Threads = None,
    run: flags.RunFolder = None,
    as_json: flags.Json = False,
) -> None:
    """Check whether a policy beats crop, crop-flip, TrivialAugment and a random policy."""
    from faa.compare import compare_policy
    from faa.report import plots, tables

    options = _options(context)
    result = compare_policy(options.pop("dataset", None), **options)
    plot = result.file.with_suffix(".png")
    plots.save(plots.comparison_plot(result), plot)
    _show(as_json, result.record() | {"plot": str(plot)}, tables.comparison_table(result), f"Plot: {plot}")


@app.command()
def show(
    context: typer.Context,
    policy: Annotated[str, typer.Argument(help=flags.POLICY, show_default=False)],
    dataset: flags.PolicysDataset = None,
    out: Annotated[Path | None, flag("Where to write the picture.", default="runs/show-<policy>-<dataset>.png")] = None,
    exclude: flags.Exclude = None,
    data_dir: flags.DataDir = None,
    image_size: flags.TrainingSize = None,
    skip_broken: flags.SkipBroken = False,
    seed: flags.Seed = 0,
    as_json: flags.Json = False,
) -> None:
    """Draw a policy: your images before and after, and how often and how hard each operation acts."""
    from faa.report import tables
    from faa.report.policy import show_policy

    name, uses, picture = show_policy(**_options(context))
    _show(
        as_json,
        {"operations": [use._asdict() for use in uses], "picture": picture and str(picture)},
        tables.uses_table(name, uses),
        f"Picture: {picture}" if picture else "Pass --dataset to see it on images.",
    )
