"""Custom kernels that are given as CUDA source."""

import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from backends import assert_close
from custom_operators import compile_whole, custom

import tensorkiln as tk
from tensorkiln import _kernels

SOURCE = """
template <class T>
__global__ void scale_and_sum(const T* __restrict__ x, T* scaled, T* sums, int columns, double by) {
  extern __shared__ float row[];
  const long long first = static_cast<long long>(blockIdx.x) * columns;
  for (int i = threadIdx.x; i < columns; i += blockDim.x) {
    row[i] = x[first + i];
    scaled[first + i] = row[i] * by;
  }
  __syncthreads();
  if (threadIdx.x != 0) return;
  T sum = 0;
  for (int i = 0; i < columns; ++i) sum += row[i];
  sums[blockIdx.x] = sum;
}
"""
PARAMETERS = ["float const*", "float*", "float*", "int", "double"]


def by_rows(x, scaled, sums, *, scale):
    rows, columns = x.shape
    return tk.Launch(x, scaled, sums, columns, scale, grid=rows, block=64, shared_bytes=4 * columns)


def register(launch=by_rows, source=SOURCE):
    """A model that uses a new kernel, and that kernel."""
    key, operator = custom(
        lambda x, scale: (x * scale, x.sum(1)), "(Tensor x, float scale) -> (Tensor, Tensor)"
    )

    @tk.converter(key)
    def convert(graph, x, scale):
        return graph.custom(key, [x], {"scale": scale}, [x, (x.dtype, x.shape[:1])])

    def model(x):
        scaled, sums = operator(x.sin(), 3)
        return scaled + 1, sums

    return model, tk.kernel(key, cuda=source, entry="scale_and_sum<float>")(launch)


def compile_source(kernel, capability=75):
    try:
        return kernel.compile(capability)
    except tk.DeviceError as error:
        if "was not found" not in str(error) and "without CUDA" not in str(error):
            raise
        pytest.skip(f"needs NVRTC: {error}")


def test_source_compiles_with_no_gpu_and_comes_from_the_cache_after(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORKILN_CACHE_DIR", str(tmp_path))
    kernel = register()[1]
    assert compile_source(kernel, 90) == PARAMETERS
    (entry,) = [path for path in tmp_path.rglob("*") if path.is_file()]
    written = entry.stat().st_ino  # An entry that is written again is a new file.
    assert compile_source(kernel, 90) == PARAMETERS
    assert entry.stat().st_ino == written


@pytest.mark.parametrize(
    ("source", "parameters"),
    [
        ("__global__ void fill() {}", []),
        (
            'extern "C" __global__ void fill(void* y, unsigned n) {} // end',
            ["void*", "unsigned int"],
        ),
        (
            "template <int, int> struct P {}; __global__ void fill(P<1, 2>* p, long long n) {}",
            ["P<1, 2>*", "long long"],
        ),
    ],
)
def test_the_entry_is_the_functions_name_by_default(source, parameters):
    @tk.kernel("kiln_test::fill", cuda=source)
    def fill():
        raise AssertionError("compiling launches nothing")

    assert compile_source(fill) == parameters


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (SOURCE.replace("T sum = 0", "T sum = zero"), r"(?s)\(12\): error.*T sum = zero;"),
        (SOURCE.replace("void scale_and_sum", "void other"), '"scale_and_sum" is undefined'),
        (SOURCE.replace("__global__", "__device__"), "__global__"),
    ],
    ids=["line", "entry", "device"],
)
def test_a_compile_error_quotes_the_source(source, message):
    with pytest.raises(tk.InputError, match=message):
        compile_source(register(source=source)[1])


def plan(launch, dtype="float32"):
    register(launch)
    types = [(dtype, [3, 5]), ("float32", [3, 5]), ("float32", [3])]
    return _kernels.plan_launch(len(_kernels._KERNELS) - 1, PARAMETERS, types, {"scale": 2})


def test_arguments_take_the_types_of_the_parameters():
    arguments = [0, 1, 2, struct.pack("i", 5), struct.pack("d", 2)]
    assert plan(by_rows) == ((3, 1, 1), (64, 1, 1), 20, arguments)
    with pytest.raises(tk.InputError, match=r"float const\* cannot take .*int32"):
        plan(by_rows, "int32")


@pytest.mark.parametrize(
    ("launch", "message"),
    [
        (lambda *tensors, scale: None, "must give a Launch"),
        (lambda *tensors: None, "unexpected keyword argument 'scale'"),
        (lambda *tensors, scale: tk.Launch(*tensors, grid=1, block=1), "gets 3 arguments"),
        (lambda *tensors, scale: tk.Launch(*tensors, 0.5, 1, grid=1, block=1), "int cannot take"),
        (lambda *tensors, scale: tk.Launch(*tensors, 2**31, 1, grid=1, block=1), "int cannot take"),
        (lambda *tensors, scale: tk.Launch(1, 2, 3, 4, 5, grid=1, block=1), r"\* cannot take 1"),
        (lambda *tensors, scale: tk.Launch(grid=1.5, block=1), "grid must hold integers"),
        (lambda *tensors, scale: tk.Launch(grid=1, block=(1, 1, 1, 1)), "1 to 3 sizes"),
    ],
)
def test_a_launch_that_does_not_fit_the_entry_is_refused(launch, message):
    with pytest.raises(tk.InputError, match=message):
        plan(launch)


def test_a_kernel_for_cuda_plans_anywhere_but_does_not_serve_the_cpu():
    model, kernel = register()
    assert kernel.name in str(tk.inspect(model, torch.randn(3, 4), target="cuda"))
    with pytest.raises(tk.UnsupportedError, match="only registered for another target"):
        compile_whole(model, torch.randn(3, 4))


def on_gpu(model, **options):
    return compile_whole(model, torch.randn(3, 4).cuda(), shapes={0: "2..40,2..300"}, **options)


@pytest.mark.gpu
@pytest.mark.parametrize(("precision", "bound"), [("fp32", 1e-5), ("fp16", 5e-3)])
def test_python_is_asked_once_for_each_shape(precision, bound, tmp_path):
    asked = []

    def launch(x, *outputs, scale):
        asked.append(x.shape)
        return by_rows(x, *outputs, scale=scale)

    model, _ = register(launch)
    on_gpu(model, precision=precision, check=False).save(tmp_path / "net.kiln")
    engine = tk.load(tmp_path / "net.kiln")
    for shape in (5, 300), (40, 7), (5, 300), (40, 7):
        x = torch.randn(shape)
        assert_close(engine(x.cuda()), model(x), bound)
    assert asked == [(5, 300), (40, 7)]


@pytest.mark.gpu
def test_threads_run_it_on_their_own_streams():
    model, _ = register()
    engine = on_gpu(model)

    def run(x):
        with torch.cuda.stream(torch.cuda.Stream()):
            late = x.cuda()
            torch.cuda._sleep(2_000_000)  # A launch on another stream would overtake this.
            return tuple(each.cpu() for each in engine(late * 2))

    inputs = [torch.randn(2 + i % 4, 100) for i in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(run, inputs)), [model(x * 2) for x in inputs])


@pytest.mark.gpu
def test_faults_name_the_kernel():
    model, kernel = register(source=SOURCE.replace("T sum = 0", "T sum = zero"))
    with pytest.raises(tk.InputError, match=f"(?s){kernel.name}.*T sum = zero"):
        on_gpu(model)
    model, kernel = register(lambda *all, scale: tk.Launch(*all, 4, scale, grid=1, block=4096))
    with pytest.raises(tk.DeviceError, match=f"{kernel.name}' cannot start.*4096"):
        on_gpu(model, check=False)(torch.randn(3, 4).cuda())
