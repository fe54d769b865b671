"""A model as each runtime takes it on the CPU: in FP32, with the same number of threads.

Run as a program, it loads one saved model, calls it, and prints the process's peak memory in MB.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

Call = Callable[[Sequence[Any]], Any]


def onnx_runtime(path: Path, threads: int) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    names = [each.name for each in session.get_inputs()]
    return lambda arrays: session.run(None, dict(zip(names, arrays, strict=True)))[0]


def openvino(path: Path, threads: int) -> Call:
    # Where this module is installed, importing OpenVINO would send usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "INFERENCE_NUM_THREADS": threads,
        "PERFORMANCE_HINT": "LATENCY",
    }
    request = openvino.Core().compile_model(path, "CPU", settings).create_infer_request()
    return lambda arrays: request.infer(list(arrays), share_inputs=True, share_outputs=True)[0]


def tensorkiln(path: Path, threads: int) -> Call:
    import tensorkiln as tk

    engine = tk.load(path, threads=threads)
    return lambda arrays: engine(*arrays)


def main(model: str, inputs: str, threads: str) -> None:
    path = Path(model)
    call = (tensorkiln if path.suffix == ".kiln" else onnx_runtime)(path, int(threads))
    arrays = list(np.load(inputs).values())
    for _ in range(2):
        call(arrays)
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    print(int(peak) / 1024)


if __name__ == "__main__":
    main(*sys.argv[1:])
