"""All that can be seen of a module without running it: its tensors, classes, settings and code."""

import argparse
import dataclasses
import enum
import functools
import hashlib
import inspect
import types
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import torch

from tensorkiln._torch.code import bound_values, codes_in, is_users, methods_named, names_in
from tensorkiln._weights import type_text

_PLAIN = (
    *(type(None), bool, int, float, complex, str, bytes, range, slice),
    *(enum.Enum, np.generic, torch.dtype, torch.memory_format),
)
_HOOKS = ("_forward_pre_hooks", "_forward_hooks")
_PYTORCHS_OWN = frozenset(vars(torch.nn.Module())) | {"_compiled_call_impl", "_flat_weights"}
#: Where a checkpoint came from and how it was trained, as transformers and timm note it.
_BOOKKEEPING = frozenset(
    """_commit_hash _is_hf_initialized _kernels_mode _name_or_path _use_kernels _weight_conversions
    architectures default_cfg generation_config id2label label2id model_type name_or_path
    pretrained_cfg problem_type transformers_version""".split()  # noqa: SIM905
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
        self._seen: dict[int, object] = {id(each): each for each in model.modules()}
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
        fields = [item for item in vars(module).items() if item[0] not in _PYTORCHS_OWN]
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
            fields = [item for item in settings.items() if not hasattr(item[1], "__get__")]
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
            if key not in _BOOKKEEPING:
                path = f"{prefix}{key if isinstance(key, str | int) else number}"
                self._add(path, value, depth, used if isinstance(used, bool) else key in used)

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
        elif isinstance(value, torch.nn.Module) and id(value) not in self._seen:
            self._seen |= {id(each): each for each in value.modules()}
            self._add_module(path, value, in_state=False, above=())
        elif inspect.isroutine(value) or isinstance(value, type):
            self._add_function(path, inspect.unwrap(getattr(value, "__func__", value)), depth)
        else:
            self.traits[path] = f"a {type(value).__name__}"
            if depth < _DEEPEST:
                self._add_fields(f"{path}.", self._fields_of(value, is_used), depth + 1, is_used)

    def _add_function(self, path: str, function: Any, depth: int) -> None:
        self.traits[path] = f"{getattr(function, '__name__', 'a function')}"
        if isinstance(function, type) and issubclass(function, torch.autograd.Function):
            self._add_class(function)
        if isinstance(function, types.FunctionType) and is_users(function):
            self._add_code(path, function, depth)

    def _add_code(self, path: str, function: types.FunctionType, depth: int) -> None:
        self.traits[f"{path}()"] = _describe_code(function.__code__)
        if depth < _DEEPEST and self._is_new(function):
            self._mentioned |= names_in([function.__code__])
            self._add_fields(f"{path}.", bound_values(function), depth + 1, used=True)

    def _fields_of(self, value: Any, is_used: bool) -> Iterable[tuple[Any, object]]:
        if isinstance(value, dict):
            return value.items()
        if isinstance(value, list | tuple):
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
        # The weights say what type they have, whether or not a checkpoint has noted it.
        return [(name, each) for name, each in fields.items() if name != "dtype"]

    def _is_new(self, value: object) -> bool:
        is_new = id(value) not in self._seen
        self._seen[id(value)] = value
        return is_new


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
    parts = [
        (code.co_code, code.co_names, [_full_text(c) for c in code.co_consts if _is_plain(c)])
        for code in codes_in([outer])
    ]
    return f"the code #{_digest(ascii(parts).encode())}"
