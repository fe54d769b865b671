import gc
import logging

import pytest
import torch
from backends import BACKENDS, Backend

from tensorkiln import _native, testing
from tensorkiln._options import find_cuda_libraries

# PyTorch's threads spin while they wait, which on a busy machine costs far more than they save.
torch.set_num_threads(1)
# pytest listens to each logger that does not propagate, and to this one PyTorch would then describe
# every tensor that it traces.
logging.getLogger("torch.__trace").propagate = True
gc.set_threshold(20_000)


def pytest_collection_finish():
    """Walking the libraries and the cases again and again took a tenth of the tests' time."""
    gc.freeze()


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        find_cuda_libraries()
        obstacle = _native.target_obstacle("cuda")
        if obstacle or not torch.cuda.is_available():
            pytest.skip(f"needs a GPU: {obstacle or 'this PyTorch cannot use it'}")


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENSORKILN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TENSORKILN_LOG", raising=False)
        yield


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def _parameters(backends, thorough=()):
    def marks(each):
        return [pytest.mark.gpu] * (each.device == "cuda") + [pytest.mark.thorough] * (
            each.name in thorough
        )

    return [pytest.param(each, id=each.name, marks=marks(each)) for each in backends]


# In FP32 the CUDA plan differs little from the CPU's.
@pytest.fixture(params=_parameters(BACKENDS, thorough=["plan-fp32"]))
def backend(request) -> Backend:
    """Every way to run a model."""
    return request.param


_QUICK = ("cpu-fp32", "plan-fp16", "cuda-fp32", "cuda-fp16")


@pytest.fixture(
    params=_parameters(testing.BACKENDS, {each.name for each in testing.BACKENDS} - {*_QUICK})
)
def parity_backend(request) -> testing.Backend:
    """Every target in every precision."""
    return request.param


@pytest.fixture(params=_parameters(each for each in BACKENDS if each.precision == "fp32"))
def fp32_backend(request) -> Backend:
    return request.param


@pytest.fixture(params=_parameters(each for each in BACKENDS if each.precision == "fp16"))
def half_backend(request) -> Backend:
    return request.param


@pytest.fixture(params=_parameters([BACKENDS[0], BACKENDS[3]]))
def fp32_device(request) -> Backend:
    """For what is slow to capture: no CUDA plan on the CPU."""
    return request.param


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request) -> str:
    """The devices that engines really run on."""
    return request.param
