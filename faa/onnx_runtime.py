"""The one place where onnxruntime is imported."""

import os
from typing import Any


def onnx_session(model: bytes, threads: int = 0) -> Any:
    """On the CPU. With 0 `threads`, onnxruntime takes one for each core."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # it reports to Microsoft from the moment of its import
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.enable_cpu_mem_arena = False  # each session would keep one of its own
    options.log_severity_level = 3  # errors
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
