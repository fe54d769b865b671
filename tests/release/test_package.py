"""What `make dist` and `cmake --install` give, used from outside the checkout."""

import ast
import email
import json
import os
import re
import sys
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from checkout import BUILD, ROOT, run

import tensorkiln as tk

NETWORK = """
<ir_version: 8, opset_import: ["": 17]>
net (float[n, 3, 8, 8] x) => (float[n, 10] y) {
  features = Conv<pads = [1, 1, 1, 1]>(x, filters)
  active = Relu(features)
  flat = Flatten(active)
  y = MatMul(flat, weights)
}
"""

# It prints the files of the libraries that the process has loaded.
MAIN_JOB = """
import sys
import numpy as np
import tensorkiln as tk

tk.compile("net.onnx", shapes={"x": "1..4,3,8,8"}, target="cpu").save("net.kiln")
np.save("y.npy", tk.load("net.kiln")(np.load("x.npy")))
print(*{line.split()[-1] for line in open("/proc/self/maps") if ".so" in line})
"""

PYTORCH_JOB = """
import sys
import {first}
assert ("torch" in sys.modules) == ({first!r} == "torch")
import tensorkiln as tk, torch

model = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 3), torch.nn.ReLU()).eval()
engine = tk.compile(model, torch.randn(2, 3, 32, 32), fallback=False)
x = torch.randn(2, 3, 32, 32)
torch.testing.assert_close(engine(x), model(x))
print(*{{line.split()[-1] for line in open("/proc/self/maps") if ".so" in line}})
"""


def distribution(pattern):
    found = list((ROOT / "dist").glob(pattern))
    assert len(found) == 1, "run `make dist` first"
    return found[0]


def assert_near(ours, theirs):
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5 * np.abs(theirs).max())


@pytest.fixture
def reference():
    """Writes net.onnx and x.npy, and gives ONNX Runtime's function."""
    random = np.random.default_rng(0)
    model = onnx.parser.parse_model(NETWORK)
    for name, shape in {"filters": (16, 3, 3, 3), "weights": (1024, 10)}.items():
        values = random.standard_normal(shape, np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(values, name))
    onnx.save(model, "net.onnx")
    np.save("x.npy", random.standard_normal((3, 3, 8, 8), np.float32))
    session = onnxruntime.InferenceSession("net.onnx")
    return lambda x: session.run(None, {"x": x})[0]


# The last two compile everything again.
SOURCES = ["wheel", *(pytest.param(each, marks=pytest.mark.thorough) for each in ("sdist", "git"))]


@pytest.fixture(scope="module", params=SOURCES)
def environment(request, tmp_path_factory):
    """A new virtual environment with nothing but TensorKiln and what it asks for."""
    folder = tmp_path_factory.mktemp(request.param)
    patterns = {"wheel": "*.whl", "sdist": "*.tar.gz"}
    is_git = request.param == "git"
    source = f"git+{ROOT.as_uri()}" if is_git else distribution(patterns[request.param])
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", source, cwd=folder, env=clean_variables())
    return folder


def clean_variables():
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def installed(environment, program, *arguments):
    return run(environment / "bin" / program, *arguments, env=clean_variables())


def test_it_needs_only_numpy(environment):
    listed = json.loads(installed(environment, "pip", "list", "--format=json"))
    assert {each["name"] for each in listed} - {"pip", "setuptools"} == {"numpy", "tensorkiln"}


def test_python_builds_and_runs_an_engine(environment, reference):
    libraries = installed(environment, "python", "-c", MAIN_JOB).split()
    assert_near(np.load("y.npy"), reference(np.load("x.npy")))
    assert [each for each in libraries if each.startswith(f"{ROOT}/")] == []
    if environment.name.startswith("wheel"):
        outside = {Path(each).name for each in libraries if not each.startswith(str(environment))}
        assert not [each for each in outside if re.match("lib(dnnl|hwy|fmt|proto|mini|gomp)", each)]


def test_the_command_builds_and_runs_an_engine(environment, reference):
    installed(environment, "tensorkiln", "build", "net.onnx", "-o", "net.kiln", "--target", "cpu")
    installed(environment, "tensorkiln", "run", "net.kiln", "x.npy", "-o", "y.npz")
    assert_near(np.load("y.npz")["y"], reference(np.load("x.npy")))


def test_the_fast_paths_are_built_and_doctor_names_what_is_missing(environment):
    sections = json.loads(installed(environment, "tensorkiln", "doctor", "--json"))["sections"]
    assert sections["cpu"]["parts"]["oneDNN"]["found"]
    assert {"driver", "NVRTC", "cuDNN", "cuBLASLt"} <= {*sections["cuda"]["parts"]}
    assert not sections["tensorrt"]["ready"]
    assert "pip install tensorrt" in sections["tensorrt"]["obstacle"]
    assert sections["python"]["parts"]["numpy"]["found"]
    assert "missing: pip install torch" in installed(environment, "tensorkiln", "doctor")


@pytest.mark.parametrize("first", ["tensorkiln", "torch"])
def test_it_shares_pytorchs_threads(environment, first):
    """PyTorch comes from the tests' environment, and TensorKiln from the new one."""
    folder = Path("packages").absolute()
    folder.mkdir()
    for each in environment.glob("lib/*/site-packages/tensorkiln*"):
        (folder / each.name).symlink_to(each)
    job = PYTORCH_JOB.format(first=first)
    libraries = run(sys.executable, "-c", job, env={**os.environ, "PYTHONPATH": folder}).split()
    [extension] = [each for each in libraries if "tensorkiln/_native" in each]
    assert extension.startswith(str(environment))
    assert len([each for each in libraries if "libgomp" in each]) == 1


def test_the_wheel_is_small_portable_and_typed():
    path = distribution("*.whl")
    assert "manylinux" in path.name
    assert path.stat().st_size < 50e6
    with zipfile.ZipFile(path) as wheel:
        names = wheel.namelist()
        [metadata] = [each for each in names if each.endswith(".dist-info/METADATA")]
        metadata = email.message_from_bytes(wheel.read(metadata))
    assert {"tensorkiln/py.typed", "tensorkiln/_native.pyi"} <= {*names}
    assert [each for each in names if re.match("tensorkiln/bin/.", each)] == [
        "tensorkiln/bin/tensorkiln"
    ]
    assert {"torch", "cuda", "tensorrt", "ray"} <= {*metadata.get_all("Provides-Extra")}
    assert metadata["License-Expression"] == "Apache-2.0"
    assert metadata["Version"] == tk.__version__


def test_each_bundled_library_has_its_notice():
    with zipfile.ZipFile(distribution("*.whl")) as wheel:
        names = wheel.namelist()
        [notice] = [wheel.read(each).decode() for each in names if each.endswith("/NOTICE")]
    libraries = re.findall(r"/(lib[\w+-]+?)(?:-[0-9a-f]{8})?\.so", "\n".join(names))
    assert "libdnnl" in libraries
    compiled_in = ["nanobind", "robin-map", "CLI11", "xxHash", "stb_image", "ONNX", "NVTX"]
    for library in [*libraries, *compiled_in]:
        assert f" {library} " in notice
        assert f"tensorkiln/licenses/{library}.txt" in names


def test_the_sdist_has_every_source_and_nothing_built():
    with tarfile.open(distribution("*.tar.gz")) as sdist:
        names = {each.partition("/")[2] for each in sdist.getnames()}
    assert {*run("git", "ls-files", cwd=ROOT).splitlines()} <= names
    assert [each for each in names if re.search(r"\.so$|^build/|/bin/|^\.venv/", each)] == []


def declared_names(body):
    for node in body:
        name = getattr(node, "name", None) or getattr(getattr(node, "target", None), "id", None)
        if name and not name.startswith("_"):
            yield name, node


def test_the_stubs_name_what_the_binding_has():
    stubs = dict(
        declared_names(ast.parse((ROOT / "python/tensorkiln/_native.pyi").read_text()).body)
    )
    assert {name for name in vars(tk._native) if not name.startswith("_")} == {*stubs}
    for name, node in stubs.items():
        if isinstance(node, ast.ClassDef):
            members = {each for each in vars(getattr(tk._native, name)) if not each.startswith("_")}
            assert members == {each for each, _ in declared_names(node.body)}, name


def test_a_cmake_project_finds_the_installed_package(reference):
    run("cmake", "--install", BUILD, "--prefix", Path("staged").absolute())
    prefix = Path("staged").rename("moved").absolute()
    project = [f"-DCMAKE_PREFIX_PATH={prefix}", "-S", ROOT / "examples", "-B", "app"]
    run("cmake", "-G", "Ninja", *project)
    run("cmake", "--build", "app")
    assert f"{ROOT}/include" not in Path("app/build.ninja").read_text()
    assert str(prefix) in run("ldd", "app/run_engine")

    options = ["--shape", "x=1,3,8,8", "--target", "cpu"]
    run(prefix / "bin/tensorkiln", "build", "net.onnx", "-o", "net.kiln", *options)
    ramp = np.arange(192, dtype=np.float32).reshape(1, 3, 8, 8) / 192
    assert_near(np.array(run("app/run_engine", "net.kiln").split()[1:], float), reference(ramp)[0])
