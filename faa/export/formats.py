"""Writing a traced program as bytes, and running those bytes as a user's program would."""

import io
import json
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.export import ExportedProgram

from faa.export.onnx_runtime import onnx_session

Runner = Callable[[np.ndarray], np.ndarray]

# onnxruntime 1.17, as Android apps and older servers have it, reads these.
_OPSET = 18
_IR_VERSION = 9


def _write_onnx(program: ExportedProgram, about: dict[str, Any]) -> bytes:
    exported = torch.onnx.export(
        program, input_names=["images"], output_names=["probabilities"], opset_version=_OPSET, verbose=False
    )
    assert exported
    model = exported.model_proto
    model.ir_version = _IR_VERSION
    for key, value in about.items():
        model.metadata_props.add(key=key, value=json.dumps(value))
    # These came with IR version 10, and hold stack traces with the paths of this machine.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    _state_kernel_shapes(graph)
    return model.SerializeToString()


def _state_kernel_shapes(graph: Any) -> None:
    """Add each convolution's kernel shape, which some of torch's exporters leave out and OpenCV needs."""
    from onnx import helper

    shapes = {weight.name: weight.dims[2:] for weight in graph.initializer}
    for node in graph.node:
        is_stated = any(attribute.name == "kernel_shape" for attribute in node.attribute)
        if node.op_type == "Conv" and node.input[1] in shapes and not is_stated:
            node.attribute.append(helper.make_attribute("kernel_shape", shapes[node.input[1]]))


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
