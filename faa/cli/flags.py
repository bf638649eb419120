"""Flags that several commands share. None means "not given", which leaves the default to the settings classes."""

from pathlib import Path
from typing import Annotated, Any

import typer


def flag(text: str, panel: str | None = None, *, default: str | bool = False, **more: Any) -> Any:
    return typer.Option(help=text, rich_help_panel=panel, show_default=default, **more)


_DATASET = "cifar10, cifar100, svhn, fashion-mnist, digits, a folder of images, a CSV file or an .npz file."
POLICY = "A policy file, a shipped policy's name, or a baseline: none, crop, crop-flip, trivial, random."
MODELS = "small, resnet18, resnet32, wrn-40-2, wrn-28-10, or a timm network's name."
METRICS = "balanced_accuracy, accuracy, macro_f1, worst_recall or minor_accuracy."

Dataset = Annotated[str, flag(_DATASET, "Data")]
PolicysDataset = Annotated[str | None, flag(_DATASET, "Data", default="the one that the policy was searched on")]
DataDir = Annotated[Path | None, flag("Where named data sets live.", "Data", default="$FAA_DATA, or your cache folder")]
ImageSize = Annotated[int | None, flag("Side in pixels.", "Data", default="the images' own, up to 32")]
TrainingSize = Annotated[
    int | None, flag("Side in pixels.", "Data", default="the images' own, up to 128; timm: 96 to 224")
]
Fit = Annotated[str | None, flag("How an image becomes square: stretch, pad or crop.", "Data", default="stretch")]
Only = Annotated[
    str | None, flag("The files that count, such as '*.jpg'; or after a !, those that don't.", "Data", metavar="GLOB")
]
Columns = Annotated[
    str | None, flag("A table's own headings for path, label, split or group.", "Data", metavar="path=id,label=target")
]
GroupBy = Annotated[
    str | None, flag("The part of a file's name that names its patient, tile or video.", "Data", metavar="REGEX")
]
ClassLevel = Annotated[int | None, flag("Which of two levels of folders names the classes: 1 or 2.", "Data")]
Imbalance = Annotated[str | None, flag("Thin the training split: step:20, half:20 or longtail:100.", "Data")]
Subset = Annotated[int | None, flag("Use at most this many training images, stratified.", "Data", default="4000")]
TrainingSubset = Annotated[int | None, flag("Use at most this many training images, stratified.", "Data")]
SkipBroken = Annotated[bool, typer.Option("--skip-broken", help="Leave out unreadable files.", rich_help_panel="Data")]

Exclude = Annotated[str | None, flag("Operations to keep out, such as FlipX,Invert.", metavar="OP,...")]
Epochs = Annotated[int | None, flag("Length of the schedule.", default="100; wrn-*: 200; pretrained: 8 or more")]
Width = Annotated[int | None, flag("Channels of the network's first stage.", default="the published one")]

TrainedRun = Annotated[Path, typer.Argument(help="A folder that `faa train` wrote.", show_default=False)]
OneBeta = Annotated[float | None, flag("The class balance, from 0 to 1.", default="the one chosen in training")]

Seed = Annotated[int, flag("Seeds the weights and every random draw.", "Run", default=True)]
Device = Annotated[str, flag("auto, cpu, cuda, cuda:N or mps.", "Run", default=True)]
Workers = Annotated[int | None, flag("Units of work at once; 1 needs no Ray.", "Run", default="one per core or GPU")]
Threads = Annotated[int | None, flag("CPU threads of each worker.", "Run", default="1")]
RayAddress = Annotated[str | None, flag("A running Ray cluster to work on: host:port, or auto.", "Run")]
TimeBudget = Annotated[str | None, flag("Size the work to take this long, such as 90s, 10m or 1h30m.", "Run")]
RunFolder = Annotated[Path | None, flag("The run folder.", "Run", default="runs/<command>-<dataset>-<settings>")]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.", rich_help_panel="Run")]
