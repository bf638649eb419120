"""What the three long commands do, for Python callers too: the work, and then its report."""

from typing import Any

from faa.augment.baselines import PolicyLike
from faa.augment.policy import Policy
from faa.compare import Comparison, run_comparison
from faa.data.settings import DatasetLike
from faa.progress import Progress
from faa.report import page
from faa.search.run import Found, run_search
from faa.training.evaluation import score_model
from faa.training.run import Trained, run_training
from faa.training.team import is_follower
from faa.training.unseen import Unseen


def search(dataset: DatasetLike, **options: Any) -> Found:
    found = run_search(dataset, **options)
    page.write_search_page(found)
    return found


def search_policy(dataset: DatasetLike, **options: Any) -> Policy:
    """Search a policy, write it to `out`, and return it.

    `options` are `faa search`'s flags, such as `folds=5` or `out="policy.json"`. `dataset` may also be a torch Dataset,
    and `model` a function from the number of classes to a new network.
    """
    return search(dataset, **options).policy


def train_model(dataset: DatasetLike | None = None, policy: PolicyLike | None = None, **options: Any) -> Trained:
    """Train a classifier and store it in a run folder.

    `options` are `faa train`'s flags, such as `yoto=True` or `epochs=30`. `dataset` may also be a torch Dataset, and
    `model` a function from the number of classes to a new network.
    """
    trained = run_training(dataset, policy, **options)
    if not is_follower() and not page.is_current(trained):
        data, progress = trained.data, options.get("progress") or Progress()
        unseen = Unseen(data.test, len(data.left_out))
        page.write_training_page(trained, score_model(trained.model, unseen, data.classes, data.counts, progress))
    return trained


def compare_policy(dataset: DatasetLike | None, policy: PolicyLike, **options: Any) -> Comparison:
    """Train with `policy` and with each free alternative on the same seeds. `options` are `faa compare`'s flags."""
    comparison = run_comparison(dataset, policy, **options)
    page.write_comparison_page(comparison)
    return comparison
