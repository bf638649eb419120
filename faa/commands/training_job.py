"""The training of one run folder, from wherever an earlier attempt left it."""

import math
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pandas as pd

from faa import budget as budgets
from faa.adapt.batch_norm import adopt_statistics, one_batch_of
from faa.augment.baselines import Augmentation
from faa.budget import Budget
from faa.commands.settings import TrainSettings
from faa.commands.validation import Parts
from faa.data.duplicates.clusters import in_clusters
from faa.data.images import Images
from faa.data.loading import Data
from faa.devices import pick_device
from faa.errors import InputError
from faa.evaluation.beta_choice import choose_beta
from faa.evaluation.calibration import calibrate
from faa.evaluation.sweep import MOST_MISTAKES
from faa.evaluation.validation import quick_score, to_watch
from faa.models.classifier import Classifier
from faa.report.strength import plan_in_words
from faa.runs import choice as choices
from faa.runs.choice import BetaChoice
from faa.runs.models import betas_to_score
from faa.storage import reading_stored, write_atomically, write_json
from faa.training import checkpoint
from faa.training.distributed import ProcessGroup
from faa.training.inference import raw_logits
from faa.training.loop import Trainer
from faa.training.plan import Plan
from faa.training.recipes import Recipe
from faa.training.timing import Deadline, fitted, measure_step_times

_CHECKPOINT = "checkpoint.safetensors"
_RETRAIN_CHECKPOINT = "checkpoint-retrain.safetensors"
_ADVICE = "To shorten it, pass --time-budget, or lower --epochs, --width (16 is ten times faster than 64) or --subset."
_REPORT_SECONDS = 2  # to draw the page and leave
_GPU_STORE_SECONDS = 10  # between checkpoints; there, storing an epoch can take as long as running it


def delete_checkpoints(folder: Path) -> None:
    for name in (_CHECKPOINT, _RETRAIN_CHECKPOINT):
        (folder / name).unlink(missing_ok=True)


@dataclass(frozen=True)
class TrainingJob:
    settings: TrainSettings
    plan: Plan
    data: Data
    parts: Parts
    augmentation: Augmentation
    folder: Path
    group: ProcessGroup
    budget: Budget | None
    target: Images | None

    def run(self) -> Classifier:
        """Train, and set the operating point on validation images. `retrain` then trains on those too."""
        data = self.data
        settings = self.settings
        progress = settings.progress
        held = self.parts.validation
        again = settings.retrain and held is not None
        if not (again and self.group.on_main((self.folder / choices.FILE).exists)):
            model = self._fit(self.parts.train, held, _CHECKPOINT, share=0.5 if again else 1)
            self.group.on_main(lambda: self._set_operating_point(model))
            self.group.broadcast(model.buffers())
        if not settings.yoto:
            return model
        choice = self.group.on_main(lambda: BetaChoice.read(self.folder))
        progress.say(choice.in_words())
        if again:
            everything = data.train + data.validation if data.validation else data.train
            model = self._fit(everything, None, _RETRAIN_CHECKPOINT)
        elif settings.retrain:
            progress.say("No image was held out, so --retrain has nothing to add.")
        model.chosen_beta = choice.beta
        return model

    def _set_operating_point(self, model: Classifier) -> None:
        """β first, and then the threshold and the temperature at that β."""
        settings = self.settings
        held = self.parts.validation
        stops = betas_to_score(model)
        logits = {}
        if held:
            with settings.progress.stage("Validating", len(held)) as advance:
                logits = dict(zip(stops, raw_logits(model, held, stops, advance=advance).cpu(), strict=True))
        beta = stops[0]
        if model.dial:
            choice = choose_beta(logits, held, stops, self.data.counts, settings.metric)
            choice.write(self.folder)
            beta = choice.beta
        if held:
            normal = None if settings.normal is None else self.data.classes.index(settings.normal)
            calibrate(model, logits[beta], in_clusters(held), normal, settings.catch)

    def _fit(self, images: Images, validation: Images | None, name: str, share: float = 1) -> Classifier:
        """Under a budget, this training gets `share` of the time that scoring leaves."""
        file = self.folder / name
        images = images.loaded()
        deadline = None
        if self.group.on_main(file.exists):
            trainer = self._restored(images, file)  # with the length that it has recorded, whatever the budget
        elif self.budget:
            to_score = len(self.data.test) + len(validation or ()) + min(len(self.data.test), MOST_MISTAKES)
            recipe, end = self._sized(self.budget, images, to_score, share)
            trainer = self._trainer(images, recipe)
            deadline = Deadline(time.time(), end, slack=self.budget.seconds / 20, most_epochs=self.settings.epochs)
        else:
            trainer = self._trainer(images, self.plan.recipe)
        self._announce(trainer)
        self._run_epochs(trainer, validation and to_watch(validation, len(images)), file, deadline)
        if self.target:
            self.group.on_main(lambda: self._adopt_statistics(trainer.model, images))
            self.group.broadcast(trainer.model.buffers())
        return trainer.release()

    def _adopt_statistics(self, model: Classifier, images: Images) -> None:
        assert self.target
        if share := adopt_statistics(model, self.target, images, self.augmentation):
            self.settings.progress.say(
                f"{share:.0%} of BatchNorm's statistics come from {len(one_batch_of(self.target))} target images."
            )
        else:
            self.settings.progress.say(
                "The model takes no statistics from the target: it has no BatchNorm, or they would cost accuracy."
            )

    def _run_epochs(self, trainer: Trainer, watched: Images | None, file: Path, deadline: Deadline | None) -> None:
        gap = _GPU_STORE_SECONDS if trainer.device.type == "cuda" else -math.inf
        stored_at = time.time()
        with self.settings.progress.stage("Training", trainer.images_left, advice=_ADVICE) as advance:
            while not trainer.finished:
                trainer.run_epoch(advance)
                if self.group.is_main:
                    self._note_epoch(trainer, watched)
                if deadline:
                    trainer.recipe = deadline.corrected(trainer.recipe, len(trainer.history))
                if self.group.is_main and (trainer.finished or time.time() - stored_at > gap):
                    self._store(trainer, file)
                    stored_at = time.time()

    def _note_epoch(self, trainer: Trainer, watched: Images | None) -> None:
        last = trainer.history[-1]
        line = f"Epoch {last.epoch} of {trainer.recipe.epochs}: loss {last.loss:.3f}"
        policy = self.augmentation.policy
        if policy and policy.is_adaptive:
            line += f", policy strength {last.strength:.0%}"
        if watched:
            accuracy = quick_score(trainer.model, watched, self.data.counts)
            trainer.history[-1] = replace(last, validation=accuracy)
            line += f", balanced validation accuracy {accuracy:.1%}"
        self.settings.progress.say(line)

    def _trainer(self, images: Images, recipe: Recipe) -> Trainer:
        return Trainer(
            self.plan.architecture,
            images,
            self.augmentation,
            recipe,
            form=self.settings.loss,
            beta=self.settings.beta or 0,
            seed=self.settings.seed,
            device=pick_device(self.settings.device),
            group=self.group,
        )

    def _restored(self, images: Images, file: Path) -> Trainer:
        content = self.group.on_main(file.read_bytes)
        with reading_stored(file, "Delete it to train from the first epoch."):
            trainer = self._trainer(images, checkpoint.recipe_in(content))
            checkpoint.restore(trainer, content)
        return trainer

    def _sized(self, budget: Budget, images: Images, to_score: int, share: float) -> tuple[Recipe, float]:
        """Return a recipe that fits, and the time at which it should end."""
        batch_size = self._recipe_with(epochs=1).batch_size  # which must not change once a step has been timed
        timed = replace(self.plan.recipe, batch_size=batch_size)
        times = measure_step_times(self._trainer(images, timed), min(budget.seconds / 25, 15))
        seconds = share * (budget.left() - to_score * times.inference - _REPORT_SECONDS)
        if seconds < 5 * times.step:
            raise InputError(
                f"--time-budget {budget.seconds:.0f}s leaves no time to train beside loading and testing. "
                "Allow more, or lower --width or --image-size."
            )
        affordable = fitted(timed, len(images), int(seconds / times.step))
        epochs = min(affordable.epochs, self.settings.epochs or affordable.epochs)
        recipe = self._recipe_with(epochs=epochs, batch_size=batch_size)
        return replace(recipe, most_steps=affordable.most_steps), time.time() + seconds

    def _recipe_with(self, **settings: int) -> Recipe:
        return self.settings.model_copy(update=settings).recipe(len(self.data.train))

    def _announce(self, trainer: Trainer) -> None:
        settings = self.settings
        network = self.plan.architecture.model
        count = len(trainer.images)
        loss = f"β = {settings.beta}" if settings.beta else "plain cross-entropy"
        devices = f"{trainer.device} × {self.group.size}" if self.group.size > 1 else trainer.device
        policy = "policy" if self.augmentation.name == "policy" else f"{self.augmentation.name} policy"
        continuing = f" Continuing after epoch {len(trainer.history)}." if trainer.history else ""
        settings.progress.say(
            f"Training {'your model' if callable(network) else network} on {count:,} images for "
            f"{trainer.recipe.epochs} epoch(s) of {trainer.recipe.steps_per_epoch(count)} steps on {devices}, with "
            f"{'YOTO' if settings.yoto else loss} and the {policy}, "
            f"into {self.folder}.{continuing}"
        )
        settings.progress.say(plan_in_words(self.augmentation.policy, trainer.strength, trainer.crop))

    def _store(self, trainer: Trainer, file: Path) -> None:
        """The checkpoint comes last: an epoch that it holds is never run again, so its other files must be there."""
        write_atomically(self.folder / "history.csv", pd.DataFrame(trainer.history).to_csv(index=False))
        if self.budget:
            write_json(self.folder / budgets.FILE, asdict(trainer.recipe))
        write_atomically(file, checkpoint.dump(trainer))
