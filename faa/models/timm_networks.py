"""timm's networks and their pretrained weights. Importing timm takes seconds, so it waits until one is asked for."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from difflib import get_close_matches
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.nn.modules.module import register_module_module_registration_hook

from faa.errors import InputError


def check_name(name: str, ours: Iterable[str]) -> str:
    """Accept only names in timm's registry. timm would look for one such as hf-hub:someone/model online."""
    import timm

    family, _, tag = name.partition(".")
    known = timm.list_pretrained(f"{family}.*") if tag and timm.is_model(family) else timm.list_models()
    if name not in known:
        close = "".join(f" Did you mean {match}?" for match in get_close_matches(name, known, n=1))
        raise ValueError(f"give {', '.join(ours)} or a timm network's name.{close}")
    return name


class Traits(NamedTuple):
    has_batch_norm: bool
    can_pool_by_maximum: bool
    patch: int  # pixels of a side beyond a multiple of this go unseen
    only_size: int | None  # that its pretrained weights fit


@cache
def traits_of(name: str) -> Traits:
    import timm
    from timm.layers import SelectAdaptivePool2d

    with torch.device("meta"):
        network: Any = timm.create_model(name)
    config = network.pretrained_cfg
    has_batch_norm = any(isinstance(layer, _BatchNorm) for layer in network.modules())
    pools_last = isinstance(getattr(network, "global_pool", None), SelectAdaptivePool2d)
    patch = getattr(getattr(network, "patch_embed", None), "patch_size", 1)
    is_fixed = config["fixed_input_size"] and not hasattr(network, "set_input_size")
    return Traits(
        has_batch_norm=has_batch_norm,
        can_pool_by_maximum=has_batch_norm and pools_last and network.head_hidden_size == network.num_features,
        patch=patch if isinstance(patch, int) else patch[0],
        only_size=config["input_size"][-1] if is_fixed else None,
    )


def timm_network(
    name: str,
    *,
    channels: int,
    classes: int,
    image_size: int,
    max_pooling: bool,
    pretrained: bool,
    file: Path | None,
) -> nn.Module:
    import timm

    config = timm.get_pretrained_cfg(name)
    options: dict[str, Any] = {"num_classes": classes, "in_chans": channels}
    if config and config.fixed_input_size:
        options["img_size"] = image_size
    if max_pooling:
        options["global_pool"] = "max"
    if not pretrained:
        return timm.create_model(name, **options)
    source = file or _cached_weights(name)
    # Some ViTs would send any file to their loader for .npz files.
    overlay = {"file": str(source), "custom_load": False} if source else None
    try:
        with _missing_tensors() as missing:
            network = timm.create_model(name, True, pretrained_cfg_overlay=overlay, **options)
    except Exception as error:  # the hub's client, torch and safetensors each have errors of their own
        cause = " ".join(str(error).split())[:300]
        if file:
            raise InputError(f"{file} doesn't hold weights of timm's {name}: {cause.partition('. ')[0]}.") from error
        raise InputError(
            f"Can't get the weights of {name}: {cause}\nWith no internet, copy its model.safetensors from "
            "huggingface.co/timm, and pass it as --weights."
        ) from error
    head: Any = config and config.classifier
    if lacking := [key for key in missing if not key.startswith(head) and not key.endswith("num_batches_tracked")]:
        raise InputError(
            f"{source or 'The download'} lacks {len(lacking)} of the tensors of timm's {name}, such as {lacking[0]}. "
            "Give that network's weights, or name theirs with --model."
        )
    return network


@cache
def _tensor_names(file: Path, modified: int) -> list[str]:
    from timm.models import load_state_dict

    with suppress(Exception):  # building the network says what is wrong with the file
        return list(load_state_dict(str(file)))
    return []


def holds_a_transformer(file: Path) -> bool:
    return "cls_token" in _tensor_names(file, file.stat().st_mtime_ns)


def _cached_weights(name: str) -> str | None:
    """Find downloaded weights without asking the hub, which takes 10 s behind a firewall."""
    import timm
    from huggingface_hub import try_to_load_from_cache

    config = timm.get_pretrained_cfg(name)
    if not (config and config.hf_hub_id):
        return None
    found = try_to_load_from_cache(config.hf_hub_id, config.hf_hub_filename or "model.safetensors")
    return found if isinstance(found, str) else None


@contextmanager
def _missing_tensors() -> Iterator[list[str]]:
    """Collect what `load_state_dict` finds missing in the block. With a new head, timm doesn't check that."""
    missing = list[str]()
    reports = []
    with ExitStack() as hooks:

        def watch(parent: nn.Module, name: str, child: nn.Module) -> None:
            hooks.enter_context(parent.register_load_state_dict_post_hook(lambda _, keys: reports.append(keys)))

        hooks.enter_context(register_module_module_registration_hook(watch))
        yield missing
    missing += reports[-1].missing_keys if reports else ()


def licence_of(name: str) -> str:
    """Return the licence that timm states for its weights."""
    import timm

    config = timm.get_pretrained_cfg(name)
    return (config and config.license) or "not stated"


def freeze_early_blocks(network: nn.Module, share: float) -> None:
    """Freeze the stem and a `share` of the blocks, which shortens the backward pass."""
    from timm.models import group_parameters

    matcher: Any = network.group_matcher
    stem, *blocks, _ = group_parameters(network, matcher(), return_values=True).values()
    for weight in chain(stem, *blocks[: round(share * len(blocks))]):
        weight.requires_grad_(False)
