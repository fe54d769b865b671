"""What is said when CUDA's libraries are too old or broken, shown with stand-ins for them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx_models import parse

from tensorkiln import _native

DRIVER = """
int cuDriverGetVersion(int* version) { *version = VERSION; return 0; }
int cuInit(int flags) { return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGet(int* device, int index) { *device = 0; return 0; }
int cuDeviceGetAttribute(int* value, int name, int device) {
  *value = name == 75 ? CAPABILITY / 10 : CAPABILITY % 10;
  return 0;
}
"""
COMPILER = """
int nvrtcVersion(int* major, int* minor) { *major = MAJOR; *minor = 1; return 0; }
int nvrtcGetNumSupportedArchs(int* count) { *count = 2; return 0; }
int nvrtcGetSupportedArchs(int* list) { list[0] = 75; list[1] = 90; return 0; }
"""
ASK = """
import sys
from tensorkiln import _native
_native.add_library_folders(sys.argv[1:])
print(_native.target_obstacle("cuda"))
"""


@pytest.fixture(autouse=True)
def _needs_the_cuda_target():
    if "without CUDA" in _native.target_obstacle("cuda"):
        pytest.skip("this build has no CUDA target")


def make_library(path, source, **macros):
    flags = [f"-D{name}={value}" for name, value in macros.items()]
    command = ["cc", "-shared", "-fPIC", "-xc", "-", "-o", path, *flags]
    subprocess.run(command, input=source, text=True, check=True)


def obstacle(folder):
    return subprocess.check_output([sys.executable, "-c", ASK, folder], text=True).strip()


@pytest.mark.parametrize(
    ("driver", "capability", "compiler", "expected"),
    [
        (12020, 90, 12, "is for CUDA 12.2, and 12.4 is the least; install driver 550 or later"),
        (12080, 90, 13, "a driver for CUDA 12 cannot load; install driver 580 or later, or"),
        (13000, 120, 12, "capability 12.0; pip install --upgrade nvidia-cuda-nvrtc-cu12"),
        (13000, 70, 13, "has compute capability 7.0, and 7.5 is the least"),
        (12040, 90, 12, ""),
    ],
)
def test_one_line_says_what_to_install(tmp_path, driver, capability, compiler, expected):
    make_library(tmp_path / "libcuda.so.1", DRIVER, VERSION=driver, CAPABILITY=capability)
    make_library(tmp_path / "libnvrtc.so.13", COMPILER, MAJOR=compiler)
    line = obstacle(tmp_path)
    assert expected in line
    assert len(line.splitlines()) == (1 if expected else 0)


def test_a_driver_for_cuda_12_gets_the_libraries_for_it(tmp_path):
    make_library(tmp_path / "libcuda.so.1", DRIVER, VERSION=12080, CAPABILITY=90)
    make_library(tmp_path / "libnvrtc.so.13", COMPILER, MAJOR=13)
    make_library(tmp_path / "libnvrtc.so.12", COMPILER, MAJOR=12)
    assert obstacle(tmp_path) == ""


def test_a_library_without_a_function_is_called_too_old(tmp_path):
    make_library(tmp_path / "libcuda.so.1", "int nothing;")
    assert obstacle(tmp_path).endswith(
        "too old to have cuDriverGetVersion; install NVIDIA's driver"
    )


def test_a_library_that_does_not_load_is_not_called_missing(tmp_path):
    if "libcuda.so.1 was not found" not in _native.target_obstacle("cuda"):
        pytest.skip("the system's driver would be taken instead")
    (tmp_path / "libcuda.so.1").write_text("cut short")
    assert f"libcuda.so.1 does not load ({tmp_path}/libcuda.so.1: " in obstacle(tmp_path)


def run_without_pytorch(code, *arguments):
    command = [sys.executable, "-c", code, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True)


@pytest.fixture
def convolution(tmp_path):
    text = "g (float[1, 8, 6, 6] x) => (y) { y = Conv(x, w) }"
    path = tmp_path / "conv.onnx"
    path.write_bytes(parse(text, w=np.ones((8, 8, 3, 3), "f")).SerializeToString())
    return path


def test_nvrtc_takes_its_builtins_from_its_own_folder(convolution, tmp_path):
    """It would look for them on the system's path, where a machine with only wheels has none."""
    code = """
import sys, tensorkiln as tk
engine = tk.compile(sys.argv[1], target="cuda", tune="none", check=False, cache_dir=sys.argv[2])
tk._native.compile_cuda_kernels(engine._model, 90)
print(*{line.split(maxsplit=5)[5] for line in open("/proc/self/maps") if "/libnvrtc" in line})
"""
    lines = run_without_pytorch(code, convolution, tmp_path).stdout.strip().splitlines()
    assert len(lines) == 2
    assert len({Path(line.strip()).parent for line in lines}) == 1


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["libcudnn.so.9"], "cuDNN is incomplete .*libcudnn_graph.so.9.*; pip install -U nvidia"),
        (["libcudnn.so.9", "libcudnn_graph.so.9"], "too old to have cudnn.*; pip install -U nvid"),
    ],
)
def test_a_broken_cudnn_costs_speed_and_one_line(convolution, tmp_path, files, expected):
    for name in files:
        make_library(tmp_path / name, "int nothing;")
    code = """
import sys, numpy as np, tensorkiln as tk
tk._native.add_library_folders(sys.argv[2:])
print(*set(tk.compile(sys.argv[1], target="cuda", check=False)(np.ones((1, 8, 6, 6), "f")).flat))
"""
    done = run_without_pytorch(code, convolution, tmp_path)
    assert done.stdout == "72.0\n"
    [line] = done.stderr.splitlines()
    assert re.search(f"1 layers will run on a slow kernel: .*{expected}", line)
