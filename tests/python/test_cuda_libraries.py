"""What is said when CUDA's libraries are too old or broken, shown with stand-ins for them."""

import subprocess
import sys

import pytest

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
