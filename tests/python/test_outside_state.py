"""State and caches that are in no attribute of the model."""

import dataclasses
import functools
import itertools
import queue
import sys
import threading
import types

import numpy as np
import pytest
import torch
from backends import Net, assert_close
from torch import nn
from transformers import BertConfig, BertModel, DynamicCache

import tensorkiln as tk

CALLS = 0
HISTORY = []
GRIDS = {}


def difference(x, last):
    return x if last is None else x - last


def add_to_history(x):
    HISTORY.append(x)
    return sum(HISTORY)


# Each of these gives a model, and a function that says whether its state is as it was.
def in_a_helpers_global():
    return Net(lambda _, x: add_to_history(x)), lambda: not HISTORY


def in_a_closure():
    last = None

    @torch.no_grad()
    def model(x):
        nonlocal last
        result, last = difference(x, last), x
        return result

    return model, lambda: last is None


def in_a_default():
    def model(x, seen=[]):  # noqa: B006
        seen.append(x)
        return x - seen[0]

    return model, lambda: model.__defaults__ == ([],)


def in_a_partial():
    seen = []
    return functools.partial(lambda all, x: all.append(x) or sum(all), seen), lambda: not seen


def in_a_class():
    class Model(nn.Module):
        def forward(self, x):
            result, type(self).last = difference(x, getattr(self, "last", None)), x
            return result

    return Model().eval(), lambda: not hasattr(Model, "last")


def in_a_python_module():
    settings = types.ModuleType("settings")
    settings.last = None

    def model(x):
        result, settings.last = difference(x, settings.last), x
        return result

    return model, lambda: settings.last is None


def behind_an_import():
    def model(x):
        from test_outside_state import HISTORY as history

        history.append(x)
        return sum(history)

    return model, lambda: not HISTORY


@dataclasses.dataclass(slots=True)
class Filter:
    last: object = None

    def __call__(self, x):
        result, self.last = difference(x, self.last), x
        return result


def in_a_callable_object():
    model = Filter()
    return model, lambda: model.last is None


def in_an_object_in_an_object():
    chain = types.SimpleNamespace(stages=[types.SimpleNamespace(filter=Filter())])
    model = Net(lambda net, x: net.chain.stages[0].filter(x), chain=chain)
    return model, lambda: chain.stages[0].filter.last is None


def in_a_wrapped_module():
    def body(net, x):
        result, net.last = difference(x, net.last), x
        return result

    inner = Net(body, last=None)
    return lambda x: inner(x), lambda: inner.last is None


def in_a_hook():
    model, seen = nn.Sequential(nn.ReLU()).eval(), []
    model[0].register_forward_hook(lambda _, __, y: seen.append(y) or sum(seen))
    return model, lambda: not seen


def in_a_cache_of_keys():
    cache = DynamicCache()

    def model(x):
        return cache.update(x[None, None], x[None, None], 0)[0].sum(-2)

    return model, lambda: cache.get_seq_length() == 0


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (in_a_helpers_global, "HISTORY"),
        (in_a_closure, "last"),
        (in_a_default, "model"),
        (in_a_partial, "arguments"),
        (in_a_class, "Model"),
        (in_a_python_module, "settings"),
        (behind_an_import, "test_outside_state.HISTORY"),
        (in_a_callable_object, "Filter.last"),
        (in_an_object_in_an_object, "chain.filter.last"),
        (in_a_wrapped_module, "inner.last"),
        (in_a_hook, "seen"),
        (in_a_cache_of_keys, "cache"),
    ],
)
def test_state_is_refused_and_put_back(make, name):
    model, is_as_it_was = make()
    with pytest.raises(tk.UnsupportedError, match=f"keeps state.*the model's '{name}'"):
        tk.compile(model, torch.zeros(2, 4), check=False)
    assert is_as_it_was()


def test_a_count_that_changes_the_result_is_refused():
    def model(x):
        global CALLS
        CALLS += 1
        return x * CALLS

    with pytest.raises(tk.UnsupportedError, match=r"keeps state.*the model's 'CALLS'"):
        tk.compile(model, torch.zeros(4), check=False)


def test_what_is_done_once_is_not_done_again(capfd):
    is_ready, set_ups, calls = False, [], []

    def model(x):
        nonlocal is_ready
        if not is_ready:
            set_ups.append("done")
            is_ready = True
        calls.append("timed")
        return x * 2

    tk.compile(model, torch.zeros(4))
    model(torch.zeros(4))
    assert set_ups == ["done"]
    assert len(calls) > 2
    assert not capfd.readouterr().err


@pytest.mark.parametrize("is_wrapped", [False, True])
def test_hooks_that_a_model_installs_stay_in_step_with_its_flag(is_wrapped, capfd):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "vocab_size": 9}
    bert = BertModel(BertConfig(num_hidden_layers=2, **sizes)).eval()
    model = (lambda ids, **options: bert(ids, **options)) if is_wrapped else bert
    ids, options = torch.randint(9, (1, 5)), {"output_hidden_states": True}
    engine = tk.compile(model, ids.flip(1), kwargs=options)
    expected = bert(ids, **options).hidden_states
    assert len(expected) == 3
    assert_close(engine(ids, **options).hidden_states[-2], expected[-2].detach())
    assert "disagree" not in capfd.readouterr().err


def test_a_wrapped_modules_buffer_is_named():
    inner = Net(lambda net, x: net.total.add_(x) + 0, total=nn.Buffer(torch.zeros(4)))
    with pytest.raises(tk.UnsupportedError, match=r"writes the model's 'inner\.total'"):
        tk.compile(lambda x: inner(x), torch.ones(4))


def grid_from_a_dict(width):
    if width not in GRIDS:
        GRIDS[width] = torch.linspace(-1, 1, width)
    return GRIDS[width]


@functools.cache
def grid_from_functools(width):
    return torch.linspace(-1, 1, width)


@pytest.mark.parametrize("grid", [grid_from_a_dict, grid_from_functools])
def test_a_cache_keeps_none_of_exports_tensors(grid, capfd):
    def model(x):
        return x + grid(x.shape[-1])

    engine, x = tk.compile(model, torch.randn(2, 4)), torch.randn(2, 4)
    assert not capfd.readouterr().err
    assert type(grid(4)) is torch.Tensor
    assert_close(engine(x), x + torch.linspace(-1, 1, 4))


def test_a_cache_with_no_fake_in_it_is_kept():
    settings = functools.cache(lambda _: types.SimpleNamespace(scale=1.0))
    settings("head").scale = 3.0
    tk.compile(lambda x: x * settings("head").scale * settings("neck").scale, torch.zeros(4))
    assert settings("head").scale == 3.0


def test_subclasses_of_containers_are_put_back_exactly():
    class Registry(dict):
        def __init__(self):
            self.order = []

        def __setitem__(self, key, value):
            assert key not in self.order
            self.order.append(key)
            super().__setitem__(key, value)

    def body(net, x):
        net.masked[0] = 7
        if "ones" not in net.registry:
            net.registry["ones"] = torch.ones(4)
        return x + net.registry["ones"]

    model = Net(body, registry=Registry(), masked=np.ma.array([1.0, 2.0], mask=[True, True]))
    model.registry["first"] = 1
    tk.compile(model, torch.zeros(4))
    assert (model.registry, model.registry.order) == ({"first": 1}, ["first"])
    assert (model.masked.data.tolist(), model.masked.mask.tolist()) == ([1, 2], [True, True])


def test_features_that_a_hook_collects_are_no_state(capfd):
    net, features = nn.Sequential(nn.Linear(4, 4), nn.ReLU()).eval(), {}
    net[0].register_forward_hook(lambda _, __, y: features.update(first=y))

    def model(x):
        return net(x) + features["first"]

    engine, x = tk.compile(model, torch.randn(2, 4), check=False), torch.randn(2, 4)
    assert not features
    assert not capfd.readouterr().err
    assert_close(engine(x), model(x).detach())


def test_what_the_model_does_not_name_is_left_to_other_threads(capfd):
    class Server:
        def __init__(self):
            self.requests, self.runs, self.last = [], itertools.count(), None

        def accept(self):
            self.requests.append(next(self.runs))

        def predict(self, x):
            # As if a request came during each run of the model.
            thread = threading.Thread(target=getattr(self, "accept"))  # noqa: B009
            thread.start()
            thread.join()
            self.last = x * 2
            return self.last

    server = Server()
    tk.compile(server.predict, torch.ones(4), check=False)
    assert server.last is None
    assert server.requests == list(range(next(server.runs))) != []
    assert not capfd.readouterr().err


def test_an_import_is_not_undone(tmp_path, monkeypatch):
    (tmp_path / "scales").mkdir()
    (tmp_path / "scales" / "late.py").write_text("FACTOR = 3")
    monkeypatch.syspath_prepend(tmp_path)
    package = __import__("scales")

    def model(x):
        __import__("scales.late")
        package.last = x
        return x * package.late.FACTOR

    assert_close(tk.compile(model, torch.zeros(4))(torch.ones(4)), torch.full((4,), 3.0))
    del sys.modules["scales"], sys.modules["scales.late"]


def test_the_check_refuses_state_that_was_not_found():
    line = queue.SimpleQueue()
    line.put(0)

    def model(x):
        line.put(x)
        return x + line.get()

    with pytest.raises(tk.UnsupportedError, match="keeps tensors between calls"):
        tk.compile(model, torch.ones(4))
