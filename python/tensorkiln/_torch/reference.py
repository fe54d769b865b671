"""PyTorch as the other side of a comparison."""

import collections
import contextlib
import math
import operator
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import Interpreter, Node
from torch.nn.modules.batchnorm import _NormBase
from torch.nn.modules.dropout import _DropoutNd
from torch.utils import _pytree as pytree

from tensorkiln import _native
from tensorkiln._errors import InputError
from tensorkiln._host import arrays_in, to_host
from tensorkiln._log import Log
from tensorkiln._options import Fallback
from tensorkiln._structure import map_tensors
from tensorkiln._torch.check import true_fp32
from tensorkiln._torch.complex_values import ON_PAIRS, as_pairs
from tensorkiln._torch.exported import read_program
from tensorkiln._torch.nodes import operator_key, value_of
from tensorkiln._torch.origins import origin_of
from tensorkiln._torch.pipeline import import_source
from tensorkiln._torch.source import EXPORT_LOCK, Source, is_tensor, ordinary_attention, quietly
from tensorkiln._torch.state import state_restored


@contextlib.contextmanager
def as_reference(model: torch.nn.Module | None, on_gpu: bool) -> Iterator[None]:
    """In true FP32, and with the model's attributes put back afterwards."""
    with (
        EXPORT_LOCK,
        torch.no_grad(),
        true_fp32(on_gpu),
        ordinary_attention(),
        state_restored(model),
    ):
        yield


def import_and_record(
    source: Source, target: str, records: bool
) -> tuple[_native.SourceGraph, _native.Reference | None, list[str]]:
    """The model's graph, and if it `records`, PyTorch's values for it and notes for the report."""
    imported = import_source(source, None, target, Fallback.of(True, None, 0), Log("error"))
    graph = _native.SourceGraph.of_importer(imported.importer)
    if not records:
        return graph, None, []
    _native.report_stage("running PyTorch")
    reference, notes = _native.Reference("PyTorch"), []
    with as_reference(source.module(), source.gpu() is not None):
        # The outputs are the model's own, so that a fault in the capture shows too.
        result = source.call(source.function(), [tensor.clone() for tensor in source.tensors])
        reference.set_outputs(list(map(to_host, source.describe_result(result)[1].tensors)))
        recorder = _ValueRecorder(imported.program, imported.labels, reference)
        try:
            recorder.run(*_arguments(imported.program, source.tensors), enable_io_processing=False)
        except Exception as error:
            reason = str(error).partition("\n")[0]
            notes.append(f"PyTorch could not run all of the captured graph: {reason}")
    reference.rounding = recorder.rounding
    return graph, reference, notes


def _arguments(program: ExportedProgram, tensors: Sequence[torch.Tensor]) -> Iterator[object]:
    remaining = iter(tensors)
    placeholders = program.graph.find_nodes(op="placeholder")
    for spec, node in zip(program.graph_signature.input_specs, placeholders, strict=True):
        if spec.kind is InputKind.USER_INPUT and isinstance(value_of(node), torch.Tensor):
            yield next(remaining).clone()
        elif spec.kind is InputKind.USER_INPUT:
            yield getattr(spec.arg, "value", None)
        else:
            weight = {**program.constants, **program.state_dict}.get(spec.target or "")
            yield as_pairs(weight) if isinstance(weight, torch.Tensor) else weight


class _ValueRecorder(Interpreter):
    """Runs each operator as it is, and once more in float64 to measure its own rounding."""

    def __init__(
        self, program: ExportedProgram, labels: Mapping[Node, str], reference: _native.Reference
    ) -> None:
        super().__init__(program.graph_module)
        self.rounding: dict[str, float] = {}
        self._labels, self._reference = labels, reference
        self._rounding_of_origin = collections.defaultdict[int, float](float)

    def run_node(self, n: Node) -> Any:
        if n.op != "call_function":
            return super().run_node(n)
        exact = self._run_in_float64(n)
        result = _call(n, *self.fetch_args_kwargs_from_env(n))
        for ours, theirs in zip(pytree.tree_leaves(result), exact, strict=False):
            if _is_rounded(ours):
                error = _native.relative_error(to_host(ours), to_host(theirs))
                self._rounding_of_origin[origin_of(n)] += error if math.isfinite(error) else 0
        if n in self._labels:
            self._reference.add_value(self._labels[n], to_host(result))
            self.rounding[self._labels[n]] = self._rounding_of_origin[origin_of(n)]
        return result

    def _run_in_float64(self, node: Node) -> list[Any]:
        target = _real(node.target)
        if (
            not isinstance(target, OpOverload)
            or target.namespace != "aten"
            or target.is_view
            or torch.Tag.nondeterministic_seeded in target.tags
            or not any(map(_is_rounded, pytree.tree_leaves(value_of(node))))
        ):
            return []
        args, kwargs = pytree.tree_map_only(
            torch.Tensor,
            lambda each: each.to(torch.float64 if _is_rounded(each) else each.dtype, copy=True),
            self.fetch_args_kwargs_from_env(node),
        )
        try:
            return list(pytree.tree_leaves(_call(node, args, kwargs)))
        except RuntimeError:  # It has no kernel for float64.
            return []


def _call(node: Node, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    if ON_PAIRS not in node.meta:
        return _real(node.target)(*args, **kwargs)
    signal, *rest = args
    if node.target is not torch.ops.aten._fft_r2c.default:
        signal = torch.view_as_complex(signal.contiguous())
    return as_pairs(_real(node.target)(signal, *rest, **kwargs))


def _is_rounded(value: object) -> bool:
    types = (torch.float16, torch.bfloat16, torch.float32)
    return isinstance(value, torch.Tensor) and value.dtype in types


def _real(target: Any) -> Any:
    """The operator for which one of `stand_ins.py` stands."""
    if not isinstance(target, OpOverload) or target.namespace != "tensorkiln":
        return target
    if operator_key(target) == "tensorkiln::batched_nms.default":
        import torchvision

        return torchvision.ops.batched_nms
    return operator.attrgetter(operator_key(target).replace("::", "."))(torch.ops)


def as_function(model: Any) -> Callable[..., Any]:
    """The model's call, which takes NumPy's arrays too, and tensors on any device."""
    if isinstance(model, str | os.PathLike):
        model = read_program(os.fsdecode(model))
    if isinstance(model, ExportedProgram):
        with quietly():
            model = model.module()
    if not callable(model):
        raise InputError(f"model must be one that compile takes; got {type(model).__name__}")
    owner = getattr(model, "__self__", model)
    module = owner if isinstance(owner, torch.nn.Module) else None
    for path, part in module.named_modules() if module is not None else ():
        if part.training and isinstance(part, _NormBase | _DropoutNd):
            raise InputError(f"the model's '{path}' is in training mode; call model.eval()")
    weights = [] if module is None else [*module.parameters(), *module.buffers()]
    device = weights[0].device if weights else None

    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = map_tensors(
            (args, kwargs), is_tensor, lambda each: torch.as_tensor(each, device=device)
        )
        with as_reference(module, any(each.is_cuda for each in arrays_in((args, kwargs)))):
            return model(*args, **kwargs)

    return call
