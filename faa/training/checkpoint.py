"""A trainer between two epochs, as safetensors."""

from collections import defaultdict

import safetensors.torch
import torch
from pydantic import TypeAdapter
from torch.optim import Optimizer

from faa.models.classifier import save_tensors
from faa.training.loop import Epoch, Trainer
from faa.training.recipes import Recipe

_PROGRESS = TypeAdapter(tuple[Recipe, list[Epoch]])  # a time budget may have changed the recipe


def dump(trainer: Trainer) -> bytes:
    tensors = {f"model/{name}": value for name, value in trainer.model.state_dict().items()}
    for index, (optimiser, weight) in enumerate(_optimised(trainer)):
        tensors |= {f"{index}/{name}": value for name, value in optimiser.state.get(weight, {}).items()}
    progress = bytearray(_PROGRESS.dump_json((trainer.recipe, trainer.history)))
    return save_tensors(tensors | {"progress/json": torch.frombuffer(progress, dtype=torch.uint8)})


def recipe_in(content: bytes) -> Recipe:
    """Return a checkpoint's recipe, from which its optimisers must be built."""
    return _PROGRESS.validate_json(safetensors.torch.load(content)["progress/json"].numpy().tobytes())[0]


def restore(trainer: Trainer, content: bytes) -> None:
    parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, value in safetensors.torch.load(content).items():
        part, _, name = key.partition("/")
        parts[part][name] = value
    trainer.recipe, trainer.history = _PROGRESS.validate_json(parts.pop("progress")["json"].numpy().tobytes())
    trainer.model.load_state_dict(parts.pop("model"))
    trainer.model.eval()
    optimised = _optimised(trainer)
    for index, values in parts.items():
        optimiser, weight = optimised[int(index)]
        # The fused optimiser takes for granted that a weight and its moments have one layout, and files have another.
        optimiser.state[weight] = {
            name: value.to(weight.device) if name == "step" else torch.empty_like(weight).copy_(value)
            for name, value in values.items()
        }


def _optimised(trainer: Trainer) -> list[tuple[Optimizer, torch.Tensor]]:
    return [
        (optimiser, weight)
        for optimiser in trainer.optimisers
        for group in optimiser.param_groups
        for weight in group["params"]
    ]
