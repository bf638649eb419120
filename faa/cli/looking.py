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
    out: Annotated[Path | None, flag("Where to write the contact sheet.", default="runs/inspect-<dataset>.png")] = None,
    data_dir: flags.DataDir = None,
    only: flags.Only = None,
    columns: flags.Columns = None,
    group_by: flags.GroupBy = None,
    class_level: flags.ClassLevel = None,
    image_size: flags.TrainingSize = None,
    fit: flags.Fit = None,
    imbalance: flags.Imbalance = None,
    as_json: flags.Json = False,
) -> None:
    """Check a data set: its classes, what faa will do with it, and what looks wrong."""
    from faa.data.inspection import inspect_dataset
    from faa.report import inspection, plots, tables

    options = given(context)
    plots.check_picture(options.pop("out", None))
    found = inspect_dataset(**options)
    sheet, lists = inspection.write_files(found, out, options["progress"])
    output(
        as_json,
        found.record() | {"picture": sheet and str(sheet), "lists": lists and str(lists)},
        tables.counts_table(found),
        *inspection.plan_in_words(found),
        *inspection.problems_in_words(found),
        *(f"{title}: {file}" for title, file in (("Contact sheet", sheet), ("Full lists", lists)) if file),
    )


def show(
    context: typer.Context,
    policy: Annotated[str, typer.Argument(help=flags.POLICY, show_default=False)],
    dataset: flags.PolicysDataset = None,
    out: Annotated[Path | None, flag("Where to write the picture.", default="runs/show-<policy>-<dataset>.png")] = None,
    exclude: flags.Exclude = None,
    data_dir: flags.DataDir = None,
    only: flags.Only = None,
    columns: flags.Columns = None,
    group_by: flags.GroupBy = None,
    class_level: flags.ClassLevel = None,
    image_size: flags.TrainingSize = None,
    fit: flags.Fit = None,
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
