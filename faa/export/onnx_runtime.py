"""The one place where onnxruntime is imported."""

import os
from typing import Any

from faa.machine import usable_cores


def onnx_session(model: bytes) -> Any:
    """Open a CPU session, with telemetry off."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reports to Microsoft from the moment of its import
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3  # errors
    options.intra_op_num_threads = usable_cores()
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
