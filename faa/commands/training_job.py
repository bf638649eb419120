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
from faa.commands.cross_validation import out_of_fold_logits
from faa.commands.settings import TrainSettings
from faa.commands.validation import Parts
from faa.data.images import Images
from faa.data.loading import Data
from faa.devices import pick_device
from faa.errors import InputError
from faa.evaluation.beta_choice import choose_beta
from faa.evaluation.calibration import calibrate
from faa.evaluation.logits import Logits
from faa.evaluation.sweep import MOST_MISTAKES
from faa.evaluation.validation import quick_score, to_watch
from faa.models.classifier import Classifier
from faa.report.strength import describe_plan
from faa.runs.models import VALIDATION, betas_to_score
from faa.storage import REDO, reading_stored, write_atomically, write_json
from faa.training import checkpoint
from faa.training.distributed import ProcessGroup
from faa.training.loop import Trainer
from faa.training.plan import Plan
from faa.training.recipes import Recipe
from faa.training.timing import Deadline, fitted, measure_step_times, seconds_per_image

_CHECKPOINT = "checkpoint.safetensors"
_RETRAIN_CHECKPOINT = "checkpoint-retrain.safetensors"
_ADVICE = "To shorten it, pass --time-budget, or lower --epochs, --width (16 is ten times faster than 64) or --subset."
_FEWEST_PASSES_TO_FINE_TUNE = 6000  # of an image through the network. With time for fewer, a head alone does better
_MOST_LINES = 100  # about epochs; history.csv has them all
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
        """Train, and set the operating point on validation logits. `retrain` then trains on those images too."""
        settings = self.settings
        data = self.data
        file = self.folder / VALIDATION
        again = settings.retrain and self.parts.validation is not None
        if not (again and self.group.on_main(file.exists)):
            trainings = 2 if again else 1 + (settings.folds or 0)
            trainer = self._fit(self.parts.train, self.parts.validation, _CHECKPOINT, share=1 / trainings)
            if self.parts.validated:
                self.group.on_main(lambda: write_atomically(file, self._validate(trainer).to_bytes()))
        if again:
            everything = data.train + data.validation if data.validation else data.train
            trainer = self._fit(everything, None, _RETRAIN_CHECKPOINT)
        elif settings.retrain:
            settings.progress.say("No image was held out, so --retrain has nothing to add.")
        model = trainer.release()
        model.chosen_beta = self.group.on_main(lambda: self._set_operating_point(model))
        self.group.broadcast(model.buffers())
        return model

    def _validate(self, trainer: Trainer) -> Logits:
        held = self.parts.validation
        if self.parts.folds is None and held:
            with self.settings.progress.stage("Validating", len(held)) as advance:
                return Logits.from_model(trainer.model, held, betas_to_score(trainer.model), advance)
        plan = replace(self.plan, recipe=trainer.recipe)  # as a time budget has left it
        return out_of_fold_logits(self.settings, plan, self.parts, self.augmentation, self.target, self.folder)

    def _set_operating_point(self, model: Classifier) -> float:
        """Choose β and return it, and set the threshold and the temperature at that β."""
        settings = self.settings
        validation = Logits.read(self.folder / VALIDATION, REDO) if self.parts.validated else None
        grid = betas_to_score(model)
        beta = grid[0]
        if model.beta_range:
            choice = choose_beta(validation, grid, self.data.counts, settings.metric)
            choice.write(self.folder)
            settings.progress.say(choice.describe())
            beta = choice.beta
        if validation:
            calibrate(model, validation, beta, self.data.classes, settings.recall_target())
        return beta

    def _fit(self, images: Images, validation: Images | None, name: str, share: float = 1) -> Trainer:
        """Train or resume. Under a budget, this training gets `share` of the time that scoring leaves."""
        file = self.folder / name
        images = images.loaded()
        deadline = None
        if self.group.on_main(file.exists):
            trainer = self._restored(images, file)  # with the length that it has recorded, whatever the budget
        elif self.budget:
            to_score = len(self.data.test) + len(self.parts.validated or ()) + min(len(self.data.test), MOST_MISTAKES)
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
        return trainer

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
        if trainer.finished or last.epoch % math.ceil(trainer.recipe.epochs / _MOST_LINES) == 0:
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
        trainer = self._trainer(images, timed)

        def seconds_left(inference: float, least: float) -> float:
            seconds = share * (budget.left() - to_score * inference - _REPORT_SECONDS)
            if seconds < least:
                raise InputError(
                    f"--time-budget {budget.seconds:.0f}s leaves no time to train beside loading and testing. "
                    "Allow more, or lower --image-size, --views or --width."
                )
            return seconds

        if timed.fine_tunes:
            inference = seconds_per_image(trainer, 4)
            one_pass = inference / len(self.augmentation.views)
            seconds = seconds_left(inference, least=len(self.data.classes) * one_pass)
            if timed.head_only or seconds < _FEWEST_PASSES_TO_FINE_TUNE * one_pass:
                if not timed.head_only:
                    self.settings.progress.say(f"--time-budget {budget.seconds:.0f}s leaves no time for a fine-tuning.")
                return replace(timed.only_the_head(), most_steps=int(seconds / one_pass)), time.time() + seconds
        times = measure_step_times(trainer, min(budget.seconds / 25, 15))
        seconds = seconds_left(times.inference, least=5 * times.step)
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
        name = "your model" if callable(network) else network
        balance = "YOTO" if settings.yoto else loss
        recipe = trainer.recipe
        if recipe.head_only:
            settings.progress.say(
                f"Fitting only the head of {name}, on {recipe.images_seen(count):,} images with no augmentation, "
                f"on {devices}, with {balance}, into {self.folder}."
            )
            return
        settings.progress.say(
            f"Training {name} on {count:,} images for {recipe.epochs} epoch(s) of {recipe.steps_per_epoch(count)} "
            f"steps on {devices}, with {balance} and the {policy}, into {self.folder}.{continuing}"
        )
        settings.progress.say(describe_plan(self.augmentation.policy, trainer.strength, trainer.crop))

    def _store(self, trainer: Trainer, file: Path) -> None:
        """Write the checkpoint last: an epoch that it holds is never run again, so its other files must be there."""
        write_atomically(self.folder / "history.csv", pd.DataFrame(trainer.history).to_csv(index=False))
        if self.budget:
            write_json(self.folder / budgets.FILE, asdict(trainer.recipe))
        write_atomically(file, checkpoint.dump(trainer))
