"""`faa predict`: labels for new files."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from faa.commands.load import load_folded
from faa.commands.settings import PredictSettings
from faa.commands.signatures import takes
from faa.data.decode.decoding import Pixels, files_at_once
from faa.data.image_files import Broken, read_each, read_in_parallel, report_broken
from faa.data.images import Images
from faa.data.readers.unlabelled import image_files
from faa.notebook import render
from faa.report.pictures import thumbnail_uri
from faa.report.spreadsheet import to_csv
from faa.runs.models import FoldedModel, files_of_model
from faa.storage import check_not_input, check_output, is_among, write_output
from faa.training.inference import predict

_FILES_AT_ONCE = 64
_DRAWN = 12  # in a notebook
_HTML = """
<p>{{ shown | length }} of {{ count }} predictions</p>
{% for prediction, uri in shown %}<figure style="display: inline-block; margin: .3em; width: 10em; vertical-align: top">
<img src="{{ uri }}" style="width: 100%">
<figcaption>{{ prediction.label }} ({{ "%.0f" | format(100 * prediction.confidence) }}%)<br>
<small style="overflow-wrap: anywhere">{{ prediction.path }}</small></figcaption></figure>
{% endfor %}
"""


class Prediction(NamedTuple):
    """One file's label. With `probabilities=True` it also has that field, by class."""

    path: str
    label: str
    confidence: float  # the label's softmax probability


class FullPrediction(NamedTuple):
    path: str
    label: str
    confidence: float
    probabilities: dict[str, float]  # by class


class Predictions(list[Prediction | FullPrediction]):
    def __repr__(self) -> str:
        more = f", … {len(self) - 3:,} more" if len(self) > 3 else ""
        return f"[{', '.join(map(repr, self[:3]))}{more}]"

    def _repr_html_(self) -> str:
        sample = self[:: math.ceil(len(self) / _DRAWN) or 1]
        pictures = read_each(thumbnail_uri, [prediction.path for prediction in sample])
        shown = [(prediction, uri) for prediction, uri in zip(sample, pictures, strict=True) if isinstance(uri, str)]
        return render(_HTML, shown=shown, count=len(self))


@takes(PredictSettings)
def predict_files(settings: PredictSettings) -> Predictions:
    """Label image files, and all images under folders, at `beta` or else at the model's chosen β."""
    progress = settings.progress
    if settings.out:
        check_output(Path(settings.out))
    folded = load_folded(settings, settings.beta, settings.device)
    paths = [settings.paths] if isinstance(settings.paths, str | os.PathLike) else settings.paths
    files = list(image_files(paths, settings.only, progress))
    if settings.out:
        inputs = [*files, *map(str, files_of_model(settings.run))]
        check_not_input(Path(settings.out), is_among(Path(settings.out), inputs))
    step = min(files_at_once(folded.decoding.side), _FILES_AT_ONCE)
    predictions = Predictions()
    broken: dict[str, str] = {}
    with progress.stage("Predicting", len(files)) as advance:
        for start in range(0, len(files), step):  # reading ahead would only compete with torch's threads
            chunk = files[start : start + step]
            decoded = list(zip(chunk, read_in_parallel(folded.decoding.read, chunk), strict=True))
            broken |= {file: result.reason for file, result in decoded if isinstance(result, Broken)}
            whole = [(file, result) for file, result in decoded if not isinstance(result, Broken)]
            if whole and (settings.skip_broken or not broken):
                predictions += _labelled(folded, whole, settings.probabilities)
            advance(len(decoded))
    report_broken(broken, settings.skip_broken, progress, most=len(broken))
    if settings.out:
        columns = [f"p_{name}" for name in folded.classes] if settings.probabilities else []
        write_output(Path(settings.out), to_csv([*Prediction._fields, *columns], map(_cells, predictions)), progress)
    return predictions


def _labelled(
    folded: FoldedModel, decoded: list[tuple[str, Pixels]], full: bool
) -> Iterator[Prediction | FullPrediction]:
    images = Images(np.stack([pixels for _, pixels in decoded]), np.zeros(len(decoded), np.int64))
    for (file, _), row in zip(decoded, softmax(predict(folded.model, images), axis=1), strict=True):
        best = Prediction(file, folded.classes[row.argmax()], float(row.max()))
        yield FullPrediction(*best, dict(zip(folded.classes, row.tolist(), strict=True))) if full else best


def _cells(prediction: Prediction | FullPrediction) -> list[str | float]:
    others = prediction.probabilities.values() if isinstance(prediction, FullPrediction) else ()
    return [prediction.path, prediction.label, *(round(value, 4) for value in (prediction.confidence, *others))]
