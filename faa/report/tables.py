"""Terminal tables. Cells are `Text`, so that a class called `[bold]` stays a name."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.table import Table
from rich.text import Text

from faa.report.text import printable

if TYPE_CHECKING:
    from faa.augment.uses import Use
    from faa.data.inspection import Inspection
    from faa.evaluation.audit import Suspect
    from faa.evaluation.comparison import Comparison
    from faa.evaluation.paired import RunComparison
    from faa.evaluation.sweep import Evaluation

_MOST_CLASSES = 20
_MOST_COUNTS = 12  # so that `faa inspect` fits on a screen
_HEADLINE = {
    "accuracy": "Overall",
    "balanced_accuracy": "Balanced",
    "major_accuracy": "Major",
    "minor_accuracy": "Minor",
    "macro_f1": "Macro F1",
}


def _table(title: str, header: Sequence[str], rows: Iterable[Sequence[str]], caption: str | None = None) -> Table:
    table = Table(title=Text(title), caption=caption, box=box.SIMPLE_HEAD, title_justify="left", caption_justify="left")
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    return table


def _percent(fraction: float | None) -> str:
    return "–" if fraction is None else f"{100 * fraction:.1f}"


def _range(bounds: tuple[float, float] | None) -> str:
    return "–" if bounds is None else "–".join(map(_percent, bounds))


def _signed_range(bounds: tuple[float, float] | None) -> str:
    return "" if bounds is None else " to ".join(f"{100 * bound:+.1f}" for bound in bounds)


def sweep_table(evaluation: Evaluation) -> Table:
    chosen = evaluation.chosen_beta if len(evaluation.sweep) > 1 else None
    settings = {
        f"{beta:.12g}{' (chosen)' if beta == chosen else ''}": scores for beta, scores in evaluation.sweep.items()
    }
    if any(evaluation.minor):
        settings["Post-hoc, τ = 1"] = evaluation.post_hoc[1]
    rows = [[name, *(_percent(getattr(scores, key)) for key in _HEADLINE)] for name, scores in settings.items()]
    intervals = evaluation.sweep[evaluation.shown_beta].intervals
    below_shown = list(evaluation.sweep).index(evaluation.shown_beta) + 1
    rows.insert(below_shown, ["  95% interval", *(_range(intervals[key]) for key in _HEADLINE)])
    return _table("Test accuracy, %", ["β", *_HEADLINE.values()], rows)


def class_table(evaluation: Evaluation) -> Table:
    shown = list(range(len(evaluation.classes)))
    caption = None
    betas = evaluation.key_betas()
    if len(shown) > _MOST_CLASSES:
        recall = evaluation.sweep[evaluation.shown_beta].recall
        shown = sorted(shown, key=lambda index: recall[index] or 0)[:_MOST_CLASSES]
        caption = f"The weakest {_MOST_CLASSES} of {len(evaluation.classes)} classes; --json has them all."

    if not all(evaluation.test_counts):
        caption = f"{caption or ''} A class with no test image is unmeasured.".strip()

    def mistaken_for(index: int) -> str:
        count, other = max((count, other) for other, count in enumerate(evaluation.confusion[index]) if other != index)
        return f"{evaluation.classes[other]} ({count})" if count else ""

    rows = (
        [
            evaluation.classes[index] + (" (minor)" if evaluation.minor[index] else ""),
            f"{evaluation.train_counts[index]:,}",
            f"{evaluation.test_counts[index]:,}",
            *(_percent(evaluation.sweep[beta].recall[index]) for beta in betas),
            _percent(evaluation.sweep[evaluation.shown_beta].precision[index]),
            _percent(evaluation.auc[index]),
            mistaken_for(index),
        ]
        for index in shown
    )
    recall_columns = [f"{beta:.12g}" for beta in betas] if len(betas) > 1 else ["Recall"]
    header = ["Class", "Train", "Test", *recall_columns, "Precision", "AUC", "Most taken for"]
    title = f"Recall of each class by β, and its precision and AUC at β = {evaluation.shown_beta:.12g}, %"
    return _table(title, header, rows, caption)


def comparison_table(comparison: Comparison) -> Table:
    rows = (
        [
            arm.name,
            _percent(arm.mean),
            "" if arm.gain is None else f"{100 * arm.gain:+.1f}",
            _signed_range(arm.interval),
            arm.verdict or "",
        ]
        for arm in comparison.arms
    )
    seeds = len(comparison.seeds)
    caption = "One seed gives no interval. Pass --seeds 3 or more." if seeds == 1 else None
    header = ["Trained with", "Mean", "Policy's gain", "95% interval", "Verdict"]
    return _table(f"Balanced test accuracy, %, over {seeds} paired seed(s)", header, rows, caption)


def paired_table(comparison: RunComparison) -> Table:
    recalls = sorted(comparison.recall.items(), key=lambda item: -abs(item[1].difference))
    differences = {
        "Balanced accuracy": comparison.balanced_accuracy,
        "Overall accuracy": comparison.accuracy,
        **{f"Recall of {name}": difference for name, difference in recalls[:_MOST_CLASSES]},
    }
    rows = (
        [
            name,
            _percent(each.first),
            _percent(each.second),
            f"{100 * each.difference:+.1f}",
            _signed_range(each.interval),
        ]
        for name, each in differences.items()
    )
    is_cut = len(recalls) > _MOST_CLASSES
    caption = f"The {_MOST_CLASSES} classes that differ most; --json has all." if is_cut else None
    header = ["", "First", "Second", "Second − first", "95% interval"]
    return _table(f"On {comparison.images:,} shared test images, %", header, rows, caption)


def suspects_table(suspects: Sequence[Suspect]) -> Table:
    rows = ([each.path, each.label, each.suggested, f"{each.score:.2f}"] for each in suspects[:_MOST_COUNTS])
    return _table("The likeliest wrong labels", ["File", "Label", "Suggested", "Score"], rows)


def uses_table(name: str, uses: Sequence[Use]) -> Table:
    rows = (
        [use.op, _percent(use.rate), *("–" if size is None else f"{size:.2f}" for size in (use.mean, use.largest))]
        for use in uses
    )
    return _table(f"Operations of {name}", ["Operation", "Per 100 images", "Mean magnitude", "Largest"], rows)


def predictions_table(predictions: Sequence[Mapping[str, Any]]) -> Table:
    def cells(path: str, label: str, confidence: float, probabilities: Mapping[str, float] | None = None) -> list[str]:
        if probabilities is None:
            return [path, label, _percent(confidence)]
        ranked = sorted(probabilities.items(), key=lambda item: -item[1])
        return [path, label, ", ".join(f"{name} {_percent(value)}" for name, value in ranked)]

    last = "Probabilities, %" if predictions and "probabilities" in predictions[0] else "Confidence, %"
    return _table("Predictions", ["File", "Label", last], (cells(**row) for row in predictions))


def counts_table(inspection: Inspection) -> Table:
    counts = list(inspection.counts.values())
    shown = list(range(len(inspection.classes)))
    caption = None
    if len(shown) > _MOST_COUNTS:
        shown.sort(key=lambda index: -inspection.counts["train"][index])
        shown = shown[: _MOST_COUNTS // 2] + shown[-_MOST_COUNTS // 2 :]
        caption = f"The largest and smallest of {len(inspection.classes):,}; --json has all."
    rows = [[inspection.classes[index], *(f"{column[index]:,}" for column in counts)] for index in shown]
    rows.append(["All", *(f"{sum(column):,}" for column in counts)])
    return _table("Images", ["Class", *map(str.capitalize, inspection.counts)], rows, caption)
