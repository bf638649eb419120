"""The training of one run folder, from wherever an earlier attempt left it."""

import math
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pandas as pd
import safetensors

from faa import budget as budgets
from faa.augment.baselines import Augmentation
from faa.budget import Budget
from faa.data.images import Images
from faa.data.loading import Data
from faa.devices import pick_device
from faa.errors import InputError
from faa.models.classifier import Classifier
from faa.progress import Progress
from faa.storage import write_atomically, write_json
from faa.training import checkpoint
from faa.training.choice import STOPS, choose_beta, set_aside
from faa.training.loop import Trainer
from faa.training.pace import corrected, fitted, measure_pace
from faa.training.plan import Plan
from faa.training.recipes import Recipe
from faa.training.settings import TrainSettings
from faa.training.stored import CHOICE, read_choice
from faa.training.team import Team

CHECKPOINTS = ("checkpoint.safetensors", "checkpoint-retrain.safetensors")
_ADVICE = "To shorten it, pass --time-budget, or lower --epochs, --width (16 is ten times faster than 64) or --subset."
_REPORT_SECONDS = 2  # to draw the page and leave
_GPU_STORE_SECONDS = 10  # between checkpoints; there, storing an epoch can take as long as running it


@dataclass(frozen=True)
class Training:
    plan: Plan
    data: Data
    augmentation: Augmentation
    settings: TrainSettings
    folder: Path
    team: Team
    budget: Budget | None
    progress: Progress

    def run(self) -> Classifier:
        """With a dial: train, choose β on validation images, and perhaps train again with those too."""
        data, settings, file = self.data, self.settings, self.folder / CHOICE
        if not settings.yoto:
            return self._fit(data.train, CHECKPOINTS[0], looks=len(data.test))
        train, held = (data.train, data.validation) if data.validation else set_aside(data.train, settings.hold_out)
        again = settings.retrain and held is not None
        if not (again and self.team.lead(file.exists)):
            model = self._fit(train, CHECKPOINTS[0], STOPS * (len(data.test) + len(held or ())), share=1 / (1 + again))
            choice = self.team.lead(lambda: choose_beta(model, held, data.counts, settings.metric, self.progress))
            self.team.lead(lambda: write_json(file, asdict(choice)))
        choice = self.team.lead(lambda: read_choice(file))
        self.progress.say(choice.in_words())
        if again:
            everything = data.train + data.validation if data.validation else data.train
            model = self._fit(everything, CHECKPOINTS[1], STOPS * len(data.test))
        elif held:
            self.progress.say("To keep this β and learn from those images too, add --retrain: it takes as long again.")
        elif settings.retrain:
            self.progress.say("No image was held out, so --retrain has nothing to add.")
        model.chosen_beta = choice.beta
        return model

    def _fit(self, images: Images, name: str, looks: int, share: float = 1) -> Classifier:
        """A budget must leave time to classify `looks` images afterwards. This training gets `share` of the rest."""
        file, images, until = self.folder / name, images.loaded(), None
        stored = self.team.lead(lambda: file.read_bytes() if file.exists() else None)
        recipe = self.plan.recipe
        if self.budget and stored is None:  # a continued training keeps the length that it has recorded
            recipe, until = self._sized(self.budget, images, looks, share)
        trainer = self._trainer(images, recipe)
        if stored is not None:
            try:
                checkpoint.restore(trainer, stored)
            except (safetensors.SafetensorError, KeyError, ValueError) as error:
                raise InputError(f"{file} is damaged. Delete it to train from the first epoch.") from error
        self._announce(trainer)
        began, left = time.time(), trainer.recipe.images_seen(len(images))
        stored_at, gap = began, _GPU_STORE_SECONDS if trainer.device.type == "cuda" else -math.inf
        left -= left // trainer.recipe.epochs * len(trainer.history)
        with self.progress.stage("Training", left, advice=_ADVICE) as advance:
            while not trainer.finished:
                trainer.run_epoch(advance)
                if self.budget and until:
                    done, now = len(trainer.history), time.time()
                    recipe = corrected(
                        trainer.recipe, done, (now - began) / done, until - now, self.budget.seconds / 20
                    )
                    trainer.recipe = recipe.lasting(min(recipe.epochs, self.settings.epochs or recipe.epochs))
                if self.team.leads and (trainer.finished or time.time() - stored_at > gap):
                    self._store(trainer, file)
                    stored_at = time.time()
        return trainer.model

    def _trainer(self, images: Images, recipe: Recipe) -> Trainer:
        settings = self.settings
        return Trainer(
            self.plan.architecture,
            images,
            self.augmentation,
            recipe,
            form=settings.loss,
            beta=settings.beta or 0,
            seed=settings.seed,
            device=pick_device(settings.device),
            team=self.team,
        )

    def _sized(self, budget: Budget, images: Images, looks: int, share: float) -> tuple[Recipe, float]:
        """Return a recipe that fits, and the time at which it should end."""
        pace = measure_pace(self._trainer(images, self.plan.recipe), min(budget.seconds / 25, 15))
        seconds = share * (budget.left() - looks * pace.look - _REPORT_SECONDS)
        if seconds < 5 * pace.step:
            raise InputError(
                f"--time-budget {budget.seconds:.0f}s leaves no time to train beside loading and testing. "
                "Allow more, or lower --width or --image-size."
            )
        recipe = fitted(self.plan.recipe, len(images), int(seconds / pace.step))
        epochs = min(recipe.epochs, self.settings.epochs or recipe.epochs)
        recipe = replace(self.settings.recipe(len(self.data.train), epochs), most_steps=recipe.most_steps)
        return recipe, time.time() + seconds

    def _announce(self, trainer: Trainer) -> None:
        settings, recipe, count = self.settings, trainer.recipe, len(trainer.images)
        loss = "YOTO" if settings.yoto else f"β = {settings.beta}" if settings.beta else "plain cross-entropy"
        self.progress.say(
            f"Training {settings.model if isinstance(settings.model, str) else 'your model'} on {count:,} images for "
            f"{recipe.epochs} epochs of {recipe.steps_per_epoch(count)} steps on {trainer.device}"
            f"{f' × {self.team.size}' * (self.team.size > 1)}, with {loss} and the {self.augmentation.name} policy, "
            f"into {self.folder}." + f" Continuing after epoch {len(trainer.history)}." * bool(trainer.history)
        )

    def _store(self, trainer: Trainer, file: Path) -> None:
        """The checkpoint comes last: an epoch that it holds is never run again, so its other files must be there."""
        write_atomically(self.folder / "history.csv", pd.DataFrame(trainer.history).to_csv(index=False))
        if self.budget:
            write_json(self.folder / budgets.FILE, asdict(trainer.recipe))
        write_atomically(file, checkpoint.dump(trainer))
