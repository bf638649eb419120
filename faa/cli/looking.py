"""The commands that look at a data set or a policy."""

from pathlib import Path
from typing import Annotated

import typer

from faa.cli import flags
from faa.cli.calls import given, output
from faa.cli.flags import flag


def inspect(
    context: typer.Context,
    dataset: flags.Dataset,
    data_dir: flags.DataDir = None,
    imbalance: flags.Imbalance = None,
    as_json: flags.Json = False,
) -> None:
    """Show a data set's class counts, image sizes, broken files and duplicates."""
    from faa.data.inspection import inspect_dataset
    from faa.report import tables, words

    found = inspect_dataset(**given(context))
    output(as_json, found.record(), tables.counts_table(found), *words.findings(found))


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

    name, uses, picture = show_policy(**given(context))
    output(
        as_json,
        {"operations": [use._asdict() for use in uses], "picture": picture and str(picture)},
        tables.uses_table(name, uses),
        f"Picture: {picture}" if picture else "Pass --dataset to see it on images.",
    )
