"""`faa show`."""

from pathlib import Path
from typing import NamedTuple

from faa.augment.baselines import resolve
from faa.augment.uses import Use
from faa.commands.settings import ShowSettings
from faa.commands.signatures import takes
from faa.data.annotated import load_annotated
from faa.data.decode.decoding import Sides
from faa.data.opening import name_of
from faa.data.settings import Task
from faa.errors import InputError
from faa.report.plots import check_picture, png
from faa.report.policy import describe_limits, policy_plot
from faa.runs.provenance import dataset_behind
from faa.storage import write_atomically, write_output


class ShowResult(NamedTuple):
    name: str
    uses: list[Use]
    picture: Path | None  # None if there are no images to draw
    limits: list[str]  # in words


@takes(ShowSettings)
def show_policy(settings: ShowSettings) -> ShowResult:
    """Count what a policy does, and draw it on a data set's images."""
    check_picture(settings.out or Path("runs", "show.png"))
    augmentation = resolve(settings.policy, settings.seed, settings.exclude)
    uses = augmentation.program.uses()
    limits = describe_limits(augmentation.policy) if augmentation.policy else []
    dataset = settings.dataset
    if dataset is None:
        try:
            dataset, settings = dataset_behind(augmentation, settings)
        except InputError:
            return ShowResult(augmentation.name, uses, None, limits)
    file = Path(settings.out or Path("runs", f"show-{augmentation.name}-{name_of(dataset)}.png"))
    data = load_annotated(dataset, settings, settings.progress, _sides, file).data
    picture = png(policy_plot(augmentation, data, settings.seed))
    if settings.out:
        write_output(file, picture, settings.progress)
    else:
        write_atomically(file, picture)
    return ShowResult(augmentation.name, uses, file, limits)


def _sides(task: Task) -> Sides:
    """Return the sizes to load. The few images that are drawn are read again, unless they have masks or boxes."""
    return Sides(1, 256 if task == "dense" else 128)
