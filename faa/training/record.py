"""What a training's run.json says, in any of the released formats."""

import os
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from faa.data.decoding import Decoding
from faa.data.labels import class_name
from faa.runs import Run
from faa.storage import reading_stored

REMEDY = "Copy the run folder again, or train again."


class Origin(BaseModel):
    """Where the images were. None of this decides the result, so it may change while a run goes on."""

    dataset: str | None  # a name or an absolute path; None for data from Python
    from_run: str | None = None  # the path from the run folder, for when both have moved
    data_dir: str | None
    skip_broken: bool
    layout: dict[str, Any] = {}


class TrainingImages(BaseModel):
    fingerprint: str
    imbalance: str | None
    subset: int | None


class TrainRecord(BaseModel):
    folder: Path
    version: int
    data: TrainingImages
    source: Origin
    classes: list[Any] = Field(min_length=1)
    counts: list[int]
    architecture: dict[str, Any]
    decoding: Decoding
    beta: float | None

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> Self:
        run = Run.open("train", folder)
        with reading_stored(run.path / "run.json", REMEDY):
            return cls(**run.settings, folder=run.path, version=run.version)

    @model_validator(mode="before")
    @classmethod
    def _upgraded(cls, stored: dict[str, Any]) -> dict[str, Any]:
        if stored["version"] >= 3 or "architecture" not in stored:
            return stored
        side, channels = stored["architecture"]["image_size"], stored["architecture"]["channels"]
        return stored | {"decoding": Decoding(side=side, channels=channels, fit="crop", legacy=True)}

    @field_validator("classes")
    @classmethod
    def _printable(cls, classes: list[Any]) -> list[str]:
        return [class_name(name) for name in classes]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (
            not len(self.classes) == len(self.counts) == self.architecture["classes"]
            or "model" not in self.architecture
        ):
            raise ValueError("its classes, counts and architecture don't fit together")
        return self
