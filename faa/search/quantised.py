"""The `small` network in 8-bit integers, on onnxruntime. A CPU runs that more than twice as fast."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from faa.models.classifier import Classifier
from faa.models.small import SmallCNN
from faa.onnx_runtime import onnx_session

_LARGEST_WEIGHT = 63  # of 127. Without VNNI, a CPU adds pairs of products in 16 bits, which must not overflow
_HEADROOM = 1.5  # augmented images excite a network more than those that it is calibrated on
_ZERO = np.uint8(0)

# ONNX's name, the constants that it takes after the result of the one before it, and its attributes
_Operator = tuple[str, tuple[Any, ...], dict[str, Any]]


def can_quantise(model: Classifier) -> bool:
    """BatchNorm folds into its convolution, across a max-pool, only if it keeps the order of values."""
    if not (isinstance(model.network, SmallCNN) and model.mean.is_cpu):
        return False
    return all(layer.weight.min() > 0 for layer in model.network if isinstance(layer, nn.BatchNorm2d))


class Quantised:
    """From float images to logits. The stem stays in floats, since its whitening takes differences of large weights."""

    def __init__(self, model: Classifier, calibration: Tensor) -> None:
        self._model = model
        operators = list(_operators(model.network, (calibration - model.mean) / model.std))
        self._session = onnx_session(_serialised(operators, calibration.shape[1:]), torch.get_num_threads())

    def __call__(self, images: Tensor) -> Tensor:
        model: Any = self._model
        (features,) = self._session.run(None, {"0": (images - model.mean).div_(model.std).numpy()})
        return model.network[-1](torch.from_numpy(features).flatten(1))


def _operators(network: Any, maps: Tensor) -> Iterator[_Operator]:
    """Up to the last layer. `maps` are normalised images, whose activations set the range of each layer's integers."""
    step = None  # what 1 stands for, in the integers that a layer gets
    for convolution, pools in _folded(network):
        maps = convolution(maps).relu()
        next_step = np.float32(_HEADROOM * max(float(maps.max()), 1e-3) / 255)
        output = (next_step, _ZERO)  # the integers start at 0, which makes the ReLU
        shape = {"strides": convolution.stride, "pads": 2 * convolution.padding}
        weight = convolution.weight.numpy()
        bias = convolution.bias.numpy()
        if step is None:
            yield "Conv", (weight, bias), shape
            yield "QuantizeLinear", output, {}
        else:
            scales = np.abs(weight).max((1, 2, 3)).clip(min=1e-6) / _LARGEST_WEIGHT
            weight = np.rint(weight / scales[:, None, None, None]).astype(np.int8)
            bias = np.rint(bias / (step * scales)).astype(np.int32)
            yield "QLinearConv", (step, _ZERO, weight, scales, np.zeros(len(weight), np.int8), *output, bias), shape
        if pools:
            maps = nn.functional.max_pool2d(maps, 2, ceil_mode=True)
            yield "MaxPool", (), {"kernel_shape": (2, 2), "strides": (2, 2), "ceil_mode": 1}
        step = next_step
    yield "DequantizeLinear", (step, _ZERO), {}
    yield "GlobalAveragePool", (), {}


def _folded(network: Any) -> Iterator[tuple[Any, bool]]:
    """Each convolution with its BatchNorm, and whether a max-pool follows."""
    convolutions = [index for index, layer in enumerate(network) if isinstance(layer, nn.Conv2d)]
    for index in convolutions:
        pools = isinstance(network[index + 1], nn.MaxPool2d)
        yield nn.utils.fuse_conv_bn_eval(network[index], network[index + 1 + pools]).requires_grad_(False), pools


def _serialised(operators: list[_Operator], image_shape: tuple[int, ...]) -> bytes:
    from onnx import TensorProto, helper, numpy_helper  # slow to import, and only workers need it

    nodes = []
    constants = []
    for index, (name, values, attributes) in enumerate(operators):
        named = {f"{index}.{place}": np.asarray(value) for place, value in enumerate(values)}
        constants += [numpy_helper.from_array(value, key) for key, value in named.items()]
        nodes.append(helper.make_node(name, [str(index), *named], [str(index + 1)], **attributes))
    images = helper.make_tensor_value_info("0", TensorProto.FLOAT, ["n", *image_shape])
    result = helper.make_tensor_value_info(str(len(nodes)), TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "small", [images], [result], constants)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)]).SerializeToString()
