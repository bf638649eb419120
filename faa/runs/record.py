"""What a training's run.json says, in any of the released formats."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, field_validator, model_validator

from faa.augment.views import View
from faa.data.decode.decoding import Decoding
from faa.data.findings import Topic
from faa.data.labels import class_name
from faa.errors import InputError
from faa.recall import RecallSettings, RecallTarget
from faa.runs.folder import Run
from faa.runs.upgrade import upgraded_settings
from faa.storage import RETRAIN, reading_stored


class Origin(BaseModel):
    """Where the images were. None of this decides the result, so it may change while a run goes on."""

    dataset: str | None  # a name or an absolute path; None for data from Python
    from_run: str | None = None  # the path from the run folder, for when both have moved
    data_dir: str | None
    skip_broken: bool
    layout: dict[str, Any] = {}
    earlier_run: str | None = None  # the one that this continues, by its path from the run folder


class TrainingImages(BaseModel):
    fingerprint: str
    imbalance: str | None
    subset: int | None


class TrainRecord(BaseModel):
    folder: Path
    version: int
    faa: str | None = None  # the release that wrote it
    data: TrainingImages
    source: Origin
    classes: list[Any] = Field(min_length=1)
    counts: list[int]
    architecture: dict[str, Any]
    decoding: Decoding
    beta: float | None
    views: list[View] = Field(min_length=1)
    recall: dict[str, float] | None = None
    normal: str | None = None
    catch: float | None = None
    folds: int | None = None
    licence: str | None = None  # of the pretrained weights
    unasked: list[Topic] = []  # ambiguities at which the release that trained it would not have stopped
    has_split_record: bool = True
    has_beta_choice: bool = True  # if it is a YOTO model

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> Self:
        run = Run.open("train", folder)
        with reading_stored(run.path / "run.json", RETRAIN):
            return cls(**upgraded_settings(run.settings, run.version), folder=run.path, version=run.version)

    def ancestors(self) -> list[Self]:
        """The runs that this one continues, as far back as their folders are still there."""
        records = [self]
        with suppress(InputError):
            while path := records[-1].source.earlier_run:
                folder = (records[-1].folder / path).resolve()
                if any(folder == record.folder.resolve() for record in records):  # after folders were renamed
                    break
                records.append(self.read(folder))
        return records[1:]

    @property
    def recall_target(self) -> RecallTarget | None:
        """The recall target of the stored threshold."""
        catch = None if self.normal is None else self.catch
        return RecallSettings(recall=self.recall, normal=self.normal, catch=catch).recall_target()

    @property
    def is_pretrained(self) -> bool:
        return bool(self.architecture.get("pretrained"))

    @property
    def has_custom_network(self) -> bool:
        return str(self.architecture["model"]).startswith("custom-")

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
