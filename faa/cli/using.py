"""The commands that use a trained model."""

from pathlib import Path
from typing import Annotated

import typer

from faa.cli import flags
from faa.cli.calls import given, output
from faa.cli.flags import flag


def evaluate(
    run: flags.TrainedRun,
    beta: Annotated[
        list[float] | None, flag("A β to score at; may be repeated.", default="nine along the dial")
    ] = None,
    dataset: Annotated[str | None, flag("The run's data set if it has moved, or new labelled images.", "Data")] = None,
    data_dir: flags.DataDir = None,
    only: flags.Only = None,
    columns: flags.Columns = None,
    class_level: flags.ClassLevel = None,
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
        only=only,
        columns=columns,
        class_level=class_level,
        skip_broken=skip_broken,
        device=device,
        progress=TerminalProgress(),
    )
    plot = run / (f"eval-{digest([beta, dataset])}.png" if beta or dataset else "eval.png")
    write_json(plot.with_suffix(".json"), result.record())
    plots.save(evaluation_plot(result), plot)
    shown = [tables.sweep_table(result), tables.class_table(result), f"Plot: {plot}"]
    if result.left_out:
        shown.insert(0, f"{result.left_out:,} test image(s) are left out: the model has learned them, or near copies.")
    output(as_json, result.record(), *shown)


def predict(
    run: flags.TrainedRun,
    paths: Annotated[list[Path], typer.Argument(help="Image files, or folders of them.", show_default=False)],
    beta: flags.OneBeta = None,
    out: Annotated[Path | None, flag("Write a CSV file, and print no table.")] = None,
    only: flags.Only = None,
    skip_broken: flags.SkipBroken = False,
    device: flags.Device = "auto",
    as_json: flags.Json = False,
) -> None:
    """Label images with a trained model."""
    from faa.cli.terminal import TerminalProgress
    from faa.report import spreadsheet, tables
    from faa.storage import check_output, write_keeping
    from faa.training.prediction import Prediction, predict_files

    progress = TerminalProgress()
    if out:
        check_output(out)
    found = predict_files(run, paths, beta, device=device, only=only, skip_broken=skip_broken, progress=progress)
    rows = [(path, label, round(confidence, 4)) for path, label, confidence in found]
    if out and (kept := write_keeping(out, spreadsheet.to_csv(Prediction._fields, rows))):
        progress.say(f"What was in {out} is now in {kept}.")
    shown = f"Wrote {len(found):,} label(s) to {out}." if out else tables.predictions_table(found)
    output(as_json, {"predictions": [prediction._asdict() for prediction in found]}, shown)


def export(
    context: typer.Context,
    run: flags.TrainedRun,
    out: Annotated[Path, flag("The file to write, such as model.onnx or model.pt2.")],
    format: Annotated[str | None, flag("onnx or torch.", default="by the suffix of --out")] = None,
    beta: flags.OneBeta = None,
    as_json: flags.Json = False,
) -> None:
    """Write a model that runs without faa, with β, the preprocessing and the class names built in."""
    from faa.export.run import export_model

    file, beta, difference = export_model(**given(context))
    output(
        as_json,
        {"file": str(file), "beta": beta, "difference": difference},
        f"Wrote {file}, at β = {beta:.12g}. Its probabilities are within {difference:.0e} of the trained model's.",
    )
