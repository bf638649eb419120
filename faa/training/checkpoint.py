"""A trainer between two epochs, as safetensors."""

from collections import defaultdict

import safetensors.torch
import torch
from pydantic import TypeAdapter

from faa.models.classifier import save_tensors
from faa.training.loop import Epoch, Trainer
from faa.training.recipes import Recipe

_PROGRESS = TypeAdapter(tuple[Recipe, list[Epoch]])  # a time budget may have changed the recipe


def dump(trainer: Trainer) -> bytes:
    tensors = {f"model/{name}": value for name, value in trainer.model.state_dict().items()}
    for index, state in trainer.optimiser.state_dict()["state"].items():
        tensors |= {f"{index}/{name}": value for name, value in state.items()}
    progress = bytearray(_PROGRESS.dump_json((trainer.recipe, trainer.history)))
    return save_tensors(tensors | {"progress/json": torch.frombuffer(progress, dtype=torch.uint8)})


def restore(trainer: Trainer, content: bytes) -> None:
    parts: dict[str, dict[str, torch.Tensor]] = defaultdict(dict)
    for key, value in safetensors.torch.load(content).items():
        part, _, name = key.partition("/")
        parts[part][name] = value
    trainer.recipe, trainer.history = _PROGRESS.validate_json(parts.pop("progress")["json"].numpy().tobytes())
    trainer.model.load_state_dict(parts.pop("model"))
    trainer.model.eval()
    weights = [weight for group in trainer.optimiser.param_groups for weight in group["params"]]
    # The fused optimiser takes for granted that a weight and its moments have one layout, and files have another.
    state = {
        int(index): {
            name: torch.empty_like(weights[int(index)]).copy_(value) if value.ndim else value
            for name, value in values.items()
        }
        for index, values in parts.items()
    }
    trainer.optimiser.load_state_dict(trainer.optimiser.state_dict() | {"state": state})
