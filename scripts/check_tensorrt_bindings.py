"""Checks the adapter's calls against NVIDIA's real bindings of one TensorRT release.

Their wheels hold no TensorRT, so nothing is built. Enumerations and the logger are the real ones,
and every other call is matched to the signature that the bindings state.

    check_tensorrt_bindings.py FOLDER    # where pip has put a tensorrt*-bindings wheel
"""

import ctypes
import os
import re
import subprocess
import sys
import tempfile
import types
from pathlib import Path

from tensorkiln._tensorrt.adapter import Adapter
from tensorkiln._tensorrt.job import Job

NODE = "norm/Softmax_3 (model.py:7)"


def import_bindings(folder):
    """Beside empty libraries of the names and symbols that it is linked against."""
    binary = Path(folder, "tensorrt_bindings/tensorrt.so")

    def listed(pattern, *command):
        return re.findall(pattern, subprocess.check_output([*command, binary], text=True))

    symbols = listed(r" U (create\w+|get\w+|initLib\w+|_ZN\d+nv\w+)\n", "nm", "-Du")
    source = "".join(f"void {name}(void) {{}}\n" for name in symbols)
    with tempfile.TemporaryDirectory() as scratch:
        for name in listed(r"\[(libnv[\w.]+)\]", "readelf", "-d"):
            command = [
                "cc",
                "-shared",
                "-xc",
                "-",
                f"-Wl,-soname,{name}",
                "-o",
                f"{scratch}/{name}",
            ]
            subprocess.run(command, input=source, text=True, check=True)
            ctypes.CDLL(f"{scratch}/{name}", os.RTLD_GLOBAL)
    sys.path.insert(0, folder)
    import tensorrt_bindings

    return tensorrt_bindings


class Checker:
    def __init__(self, trt):
        self.trt, self.calls, self.parses = trt, set(), True

    def call(self, label, function, arguments):
        signatures = re.findall(r"\((?:self|arg0): [^,)]+(.*)\) -> (.+)", function.__doc__)
        for parameters, result in signatures:
            kinds = re.findall(r", \w+: ([\w.]+)(?:[^,=]*( = ))?", parameters)
            required = sum(not default for _, default in kinds)
            if required <= len(arguments) <= len(kinds) and all(
                self.fits(value, kind.rpartition(".")[2])
                for value, (kind, _) in zip(arguments, kinds, strict=False)
            ):
                self.calls.add(label)
                return self.example(label, result.rpartition(".")[2])
        raise TypeError(f"{label}{arguments} fits none of {signatures}")

    def fits(self, value, kind):
        plain = {each.__name__: each for each in (int, bool, str, tuple, list)} | {
            "SupportsInt": int
        }
        if kind.lower() == "buffer":
            return isinstance(value, memoryview)
        if kind == "Dims":
            return list(self.trt.Dims(value)) == list(value)
        expected = plain.get(kind) or getattr(self.trt, kind)
        return value.real is expected if isinstance(value, Shadow) else isinstance(value, expected)

    def example(self, label, kind):
        if label == "OnnxParser.parse_from_file":
            return self.parses
        plain = {"None": None, "bool": True, "int": 1, "str": NODE}
        if kind in plain:
            return plain[kind]
        # A class that was bound later appears by its C++ name.
        name = kind.rpartition("::")[2]
        real = getattr(self.trt, name, None) or getattr(self.trt, name.removeprefix("I"))
        if real is self.trt.IHostMemory:
            return b"plan"
        return real.SOFTMAX if real is self.trt.LayerType else Shadow(self, real)

    def package(self):
        def constructor(real):
            def construct(*arguments):
                self.call(real.__name__, real.__init__, arguments)
                return Shadow(self, real)

            return construct

        package = types.ModuleType("tensorrt")
        vars(package).update(vars(self.trt), __name__="tensorrt")
        for name in ("Builder", "OnnxParser", "Runtime"):
            setattr(package, name, constructor(getattr(self.trt, name)))
        return package


class Shadow:
    """Has exactly the members of a real class."""

    def __init__(self, checker, real):
        vars(self).update(checker=checker, real=real)

    def __getattr__(self, name):
        member, label = getattr(self.real, name), f"{self.real.__name__}.{name}"
        if isinstance(member, property):
            return self.checker.call(label, member.fget, ())
        return lambda *arguments: self.checker.call(label, member, arguments)

    def __setattr__(self, name, value):
        self.checker.call(f"{self.real.__name__}.{name}=", getattr(self.real, name).fset, (value,))


def main(folder):
    trt = import_bindings(folder)
    checker = Checker(trt)
    adapter = Adapter(checker.package())
    assert adapter.obstacle("A GPU (SM86)") == ""
    for narrow in (False, True):
        job = Job(
            write=lambda path: None,
            inputs=[("x", "float32")],
            outputs=[("y", "float32")],
            profiles=[([1, 4], [2, 4], [8, 4])],
            nodes=["first", NODE],
            fp32_nodes=[NODE],
            **dict.fromkeys(("fp16", "int8", "tf32", "strict_nan"), narrow),
            workspace=1 << 30,
            gpu="A GPU (SM86)",
            log_level="warning",
        )
        assert adapter.parse(job) == []
        assert adapter.build(job) == b"plan"
        adapter.load(job, memoryview(b"plan"))([(512, [2, 4])], [(1024, [2, 4])], 7)
    checker.parses = False
    assert adapter.parse(job) == [(NODE, NODE)]
    assert "IExecutionContext.execute_async_v3" in checker.calls
    assert ("ILayer.precision=" in checker.calls) == trt.__version__.startswith("8.")
    print(f"TensorRT {trt.__version__}: all {len(checker.calls)} calls fit the bindings")


if __name__ == "__main__":
    main(sys.argv[1])
