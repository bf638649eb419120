"""timm's networks and their ImageNet weights. Importing timm takes seconds, so it waits until one is asked for."""

from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from torch import nn

from faa.errors import InputError


def check_name(name: str, ours: Iterable[str]) -> str:
    """Only names in timm's own registry pass. It would look for one such as hf-hub:someone/model online."""
    import timm

    family, _, tag = name.partition(".")
    known = timm.list_pretrained(f"{family}.*") if tag and timm.is_model(family) else timm.list_models()
    if name not in known:
        close = "".join(f" Did you mean {match}?" for match in get_close_matches(name, known, n=1))
        raise ValueError(f"give {', '.join(ours)} or a timm network's name.{close}")
    return name


def timm_network(
    name: str, channels: int, classes: int, image_size: int, pretrained: bool = False, file: Path | None = None
) -> nn.Module:
    import timm

    config = timm.get_pretrained_cfg(name)
    options: dict[str, Any] = {"num_classes": classes, "in_chans": channels}
    if config and config.fixed_input_size:
        options["img_size"] = image_size
    if not pretrained:
        return timm.create_model(name, **options)
    try:
        return timm.create_model(name, True, pretrained_cfg_overlay={"file": str(file)} if file else None, **options)
    except Exception as error:  # the hub's client, torch and safetensors each have errors of their own
        cause = " ".join(str(error).split())[:300]
        if file:
            raise InputError(f"{file} doesn't hold weights of timm's {name}: {cause.partition('. ')[0]}.") from error
        raise InputError(
            f"Can't get the weights of {name}: {cause}\nWith no internet, copy its model.safetensors from "
            "huggingface.co/timm, and pass it as --weights."
        ) from error
