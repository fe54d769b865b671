"""All that can be seen of a module without running it: its tensors, classes, settings and code."""

import argparse
import collections
import dataclasses
import enum
import functools
import hashlib
import inspect
import numbers
import operator
import types
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import torch

from tensorkiln._torch.code import (
    bound_values,
    codes_in,
    is_users,
    is_zoos,
    layers_of,
    methods_named,
    names_in,
)
from tensorkiln._weights import type_text

_PLAIN = (
    *(type(None), types.EllipsisType, numbers.Number, str, bytes, range, slice),
    *(enum.Enum, np.generic, torch.dtype, torch.memory_format),
    *(operator.itemgetter, operator.attrgetter, operator.methodcaller),
    *(torch._ops.OpOverload, torch._ops.OpOverloadPacket),
)
_HOOKS = ("_forward_pre_hooks", "_forward_hooks")
_PYTORCHS_OWN = frozenset(vars(torch.nn.Module())) | {"_compiled_call_impl", "_flat_weights"}
#: Where a checkpoint came from and how it was trained, as transformers and timm note it.
#: The weights say what `dtype` they have.
_BOOKKEEPING = frozenset(
    """_commit_hash _is_hf_initialized _kernels_mode _model_args _name_or_path _use_kernels
    _weight_conversions architectures default_cfg dtype generation_config id2label label2id
    model_type name_or_path pretrained_cfg problem_type transformers_version
    """.split()  # noqa: SIM905
)
_DEEPEST = 4
_LONGEST_STRING = 24
_LONGEST_TEXT = 60
_MOST_ITEMS = 64


class Inventory:
    """Everything is by its path, such as "layer1.0.conv1.stride"."""

    def __init__(self, model: torch.nn.Module, entry: str) -> None:
        """`entry` is the name of the method that is compiled."""
        self.tensors: dict[str, torch.Tensor] = {}
        #: The types of the tensors that a `state_dict` has.
        self.state: dict[str, str] = {}
        self.traits: dict[str, str] = {"(the compiled method)": entry}
        self.in_training: list[str] = []
        # What is described where it is first met, and not again.
        self._seen: dict[int, object] = {}
        self._module_paths = {id(each): path for path, each in model.named_modules()}
        # The names in all the code so far. An owner is met before what it owns.
        self._mentioned = {entry, "forward", "__call__"}
        # With how many names had been mentioned when it was last added.
        self._classes: dict[type, int] = {}
        self._add_module("", model, in_state=True, above=())

    def _add_module(
        self, path: str, module: torch.nn.Module, in_state: bool, above: tuple[int, ...]
    ) -> None:
        prefix = f"{path}." if path else ""
        self.traits[path] = f"a {type(module).__name__}"
        self._add_class(type(module))
        if module.training:
            self.in_training.append(path)
        for name, tensor in {**module._parameters, **module._buffers}.items():
            if tensor is not None and in_state and name not in module._non_persistent_buffers_set:
                self.tensors[prefix + name] = tensor
                self.state[prefix + name] = type_text(tensor)
            else:
                self._add(prefix + name, tensor, 0, is_used=False)
        fields = [item for item in _settings(module, vars(module)) if item[0] not in _PYTORCHS_OWN]
        if isinstance(module, torch.fx.GraphModule):  # Its other attributes are notes on the graph.
            self.traits[f"{prefix}code"] = f"#{_digest(module.code.encode())}"
            fields = [item for item in fields if isinstance(item[1], torch.Tensor)]
        self._add_fields(prefix, fields, 0, used=self._mentioned)
        for name in _HOOKS:
            self._add_fields(f"{prefix}{name}.", enumerate(getattr(module, name).values()), 0)
        above += (id(module),)
        children = {name: each for name, each in module._modules.items() if id(each) not in above}
        for name, child in children.items():
            if child is not None:
                self._add_module(prefix + name, child, in_state, above)
        # Containers run their children in order, whatever those are called.
        if isinstance(module, torch.nn.Sequential | torch.nn.ModuleDict):
            self.traits[f"{prefix}_modules"] = _text(list(children))

    def _add_class(self, kind: type) -> None:
        """Its methods and settings that the code so far can reach, and that are not yet added."""
        if not is_users(kind) or self._classes.get(kind) == len(self._mentioned):
            return
        self._classes[kind] = len(self._mentioned)
        namesakes = [each for each in self._classes if each.__name__ == kind.__name__]
        name = kind.__name__ + "'" * namesakes.index(kind)
        for key, method in list(methods_named(kind, self._mentioned)):
            self._add_code(f"{name}.{key}", method, 0)
        for base in filter(is_users, reversed(kind.__mro__)):
            settings = {key: vars(base)[key] for key in sorted(self._mentioned & vars(base).keys())}
            fields = [item for item in _settings(kind, settings) if not hasattr(item[1], "__get__")]
            self._add_fields(f"{name}.", fields, 1, used=True)

    def _add_fields(
        self,
        prefix: str,
        fields: Iterable[tuple[Any, object]],
        depth: int,
        used: Collection[str] | bool = False,
    ) -> None:
        """`used` says which of them the model's code refers to."""
        for number, (key, value) in enumerate(fields):
            name = key if isinstance(key, str | int) else _text(key) if _is_plain(key) else number
            is_used = used if isinstance(used, bool) else key in used
            self._add(f"{prefix}{name}", value, depth, is_used)

    def _add(self, path: str, value: Any, depth: int, is_used: bool) -> None:
        if isinstance(value, torch.Tensor):
            self.tensors[path] = value
            self.traits[path] = type_text(value)
        elif _is_plain(value):
            self.traits[path] = _text(value)
        elif isinstance(value, dict) and len(value) > _MOST_ITEMS and _is_plain([*value.items()]):
            self.traits[path] = _text([*value.items()])
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self.traits[path] = f"{type_text(value)} #{_digest(value.tobytes())}"
        elif id(value) in self._module_paths:
            self.traits[path] = f"the module '{self._module_paths[id(value)]}'"
        elif isinstance(value, torch.nn.Module):
            for inner, each in value.named_modules(prefix=path):
                self._module_paths.setdefault(id(each), inner)
            self._add_module(path, value, in_state=False, above=())
        elif isinstance(value, torch.jit.ScriptFunction):
            self.traits[path] = f"the script #{_digest(str(value.code).encode())}"
        elif isinstance(value, type):
            self._add_named_class(path, value, depth)
        elif inspect.isroutine(value):
            self._add_function(path, value, depth)
        else:
            self.traits[path] = f"a {type(value).__name__}"
            if depth < _DEEPEST:
                self._add_fields(f"{path}.", self._fields_of(value, is_used), depth + 1, is_used)

    def _add_function(self, path: str, function: Any, depth: int) -> None:
        self.traits[path] = f"{getattr(function, '__name__', 'a function')}"
        for mark, layer in layers_of(getattr(function, "__func__", function)):
            self._add_code(path + mark, layer, depth)
        if isinstance(function, types.MethodType) and depth < _DEEPEST:
            self._mentioned.add(self.traits[path])
            self._add(f"{path}.__self__", function.__self__, depth + 1, is_used=True)

    def _add_named_class(self, path: str, kind: type, depth: int) -> None:
        """The code may read its settings, call its methods, or make a helper of it."""
        self.traits[path] = kind.__name__
        if issubclass(kind, torch.autograd.Function):
            self._add_class(kind)
        elif is_users(kind) and not is_zoos(kind) and not issubclass(kind, torch.nn.Module):
            for name, method in methods_named(kind, {"__init__"}):
                self._add_code(f"{path}.{name}", method, depth)
            self._add_class(kind)

    def _add_code(self, path: str, function: types.FunctionType, depth: int) -> None:
        self.traits[f"{path}()"] = _describe_code(function.__code__)
        if depth < _DEEPEST and self._is_new(function):
            self._mentioned |= names_in([function.__code__])
            self._add_fields(f"{path}.", bound_values(function), depth + 1, used=True)

    def _fields_of(self, value: Any, is_used: bool) -> Iterable[tuple[Any, object]]:
        if isinstance(value, dict):
            return value.items()
        if isinstance(value, list | tuple | collections.deque):
            return enumerate(value)
        if isinstance(value, functools.partial):
            return [("func", value.func), *enumerate(value.args), *value.keywords.items()]
        is_helper = is_used and is_users(type(value))
        holds_settings = (
            dataclasses.is_dataclass(value)
            or isinstance(value, types.SimpleNamespace | argparse.Namespace)
            or type(value).__name__.endswith("Config")
        )
        if not (is_helper or holds_settings) or not self._is_new(value):
            return ()
        if is_helper:
            self._add_class(type(value))
        fields = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
        fields |= getattr(value, "__dict__", {})
        return _settings(value, fields)

    def _is_new(self, value: object) -> bool:
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new


def _settings(owner: object, fields: dict[str, Any]) -> list[tuple[str, Any]]:
    keeps_books = is_zoos(owner if isinstance(owner, type) else type(owner))
    return [item for item in fields.items() if not (keeps_books and item[0] in _BOOKKEEPING)]


def _is_plain(value: object, depth: int = 0) -> bool:
    if isinstance(value, tuple | list | set | frozenset):
        return depth < _DEEPEST and all(_is_plain(item, depth + 1) for item in value)
    return isinstance(value, _PLAIN)


def _full_text(value: Any) -> str:
    if isinstance(value, tuple | list):  # A file of settings does not tell the two apart.
        return f"({', '.join(map(_full_text, value))})"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_full_text, value)))}}}"
    # Such a string may be a path or a secret, and would travel with the engine.
    if isinstance(value, str | bytes) and len(value) > _LONGEST_STRING:
        return f"#{_digest(ascii(value).encode())}"
    return ascii(value.item() if isinstance(value, np.generic) else value)


def _text(value: object) -> str:
    text = _full_text(value)
    return text if len(text) <= _LONGEST_TEXT else f"{text[:20]}... #{_digest(text.encode())}"


def _digest(contents: bytes) -> str:
    return hashlib.blake2b(contents, digest_size=8).hexdigest()


@functools.lru_cache(maxsize=1024)
def _describe_code(outer: types.CodeType) -> str:
    """Comments, layout and the names of local variables do not count."""
    parts = []
    for code in codes_in([outer]):
        constants = [_full_text(each) for each in code.co_consts if not inspect.iscode(each)]
        parts.append((code.co_code, code.co_names, constants))
    return f"the code #{_digest(ascii(parts).encode())}"
