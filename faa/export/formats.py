"""Writing a traced program as bytes, and running those bytes as a user's program would."""

import io
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.export import ExportedProgram

from faa.onnx_runtime import onnx_session

Runner = Callable[[np.ndarray], np.ndarray]


def _write_onnx(program: ExportedProgram, about: dict[str, Any]) -> bytes:
    exported = torch.onnx.export(program, input_names=["images"], output_names=["probabilities"], verbose=False)
    assert exported
    model = exported.model_proto
    for key, value in about.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of this machine
    return model.SerializeToString()


def _open_onnx(content: bytes) -> Runner:
    session = onnx_session(content)
    return lambda images: session.run(None, {"images": images})[0]


def _write_torch(program: ExportedProgram, about: dict[str, Any]) -> bytes:
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    buffer = io.BytesIO()
    torch.export.save(program, buffer, extra_files={key: json.dumps(value) for key, value in about.items()})
    return buffer.getvalue()


def _open_torch(content: bytes) -> Runner:
    module = torch.export.load(io.BytesIO(content)).module()
    return lambda images: module(torch.from_numpy(images)).detach().numpy()


class Format(NamedTuple):
    suffix: str
    write: Callable[[ExportedProgram, dict[str, Any]], bytes]
    open: Callable[[bytes], Runner]


FORMATS = {"onnx": Format(".onnx", _write_onnx, _open_onnx), "torch": Format(".pt2", _write_torch, _open_torch)}
