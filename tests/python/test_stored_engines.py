"""Engine files that earlier releases wrote. record_engine_files.py adds to them."""

import json
import re

import numpy as np
import pytest
import torch
from custom_operators import ROOT
from engine_sections import read_sections, write_sections
from record_engine_files import FOLDER, images, small_net
from test_plugins import build_kernels

import tensorkiln as tk

FILES = sorted(FOLDER.glob("*.kiln"))


def recorded_calls(path):
    calls = {}
    for key, array in np.load(path.with_suffix(".npz")).items():
        number, _, name = key.partition("/")
        calls.setdefault(number, {})[name] = array
    assert calls
    return list(calls.values())


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_it_loads_and_gives_its_frameworks_results(path, device, tmp_path):
    plugins = []
    if "kernel" in path.name:
        if device != "cpu":
            pytest.skip("its kernel is for the CPU")
        plugins.append(build_kernels(tmp_path / "kernels.so", "-fPIC"))
    engine = tk.load(path, target=device, plugins=plugins)
    for arrays in recorded_calls(path):
        results = engine.run({port.name: arrays.pop(port.name) for port in engine.inputs})
        tk.testing.assert_close(results, arrays, 5e-3 if "fp16" in path.name else 1e-5)


def test_the_models_own_call_and_the_metadata_are_kept():
    path = FOLDER / "1-fallback.kiln"
    x, shift, best, _ = recorded_calls(path)[0].values()
    engine = tk.load(path)
    tk.testing.assert_close(engine(x, extra={"shift": shift})["scores"].best, best, 1e-5)
    assert (engine.metadata, engine.requires) == ({"ключ": "100%"}, ("pytorch",))


def test_it_can_be_refitted():
    engine, model, inputs = tk.load(FOLDER / "1-layers.kiln"), small_net(), images(4)
    with torch.no_grad():
        for tensor in model.parameters():
            tensor.mul_(0.5)
        engine.refit(model.state_dict())
        tk.testing.assert_close(engine(*inputs), model(*inputs), 1e-5)


def test_the_files_hold_every_primitive_with_every_variant():
    headers = [*(ROOT / "src/ops").glob("*.h"), ROOT / "src/frontends/common/grid_sample.h"]
    source = "".join(path.read_text() for path in headers)
    variants = "".join(re.findall(r"to_array<std::string_view>\((.*?)\);", source, re.DOTALL))
    names = {
        *re.findall(r'kName = "(\w+)"', source),
        *re.findall(r"X\((\w+), \d", source),
        *re.findall(r'"(\w+)"', variants),
    }
    assert {"conv", "lgamma", "padded_mean", "reflection"} < names
    graphs = "".join(read_sections(path)[1].decode() for path in FILES)
    assert names - set(re.findall(r'(?:"op":|"string",)"(\w+)"', graphs)) == set()


def test_a_file_of_a_later_release_says_so(tmp_path):
    manifest, graph, *weights = read_sections(FOLDER / "1-quantized.kiln")
    path = tmp_path / "net.kiln"
    write_sections(path, [b"anything"], version=2)
    with pytest.raises(tk.FormatError, match=r"newer format 2.*upgrade"):
        tk.load(path)

    later = json.dumps(json.loads(manifest) | {"written_by": "99.0.0"}).encode()
    write_sections(path, [later, graph.replace(b'"matmul"', b'"future"'), *weights])
    with pytest.raises(tk.FormatError, match=r"unknown operator 'future'.*99\.0\.0.*upgrade"):
        tk.load(path)
