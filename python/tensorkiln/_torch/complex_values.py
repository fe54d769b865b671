"""Rewrites complex operators as real ones on the real and imaginary parts.

An operator with no rule here keeps its complex operands, and so is refused by their type.
"""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.utils import _pytree as pytree

from tensorkiln._torch.editing import Editor
from tensorkiln._torch.nodes import named_arguments, operator_key, value_of
from tensorkiln._torch.origins import origin_of

aten = torch.ops.aten

#: Marks a node whose complex operand or result is given as pairs, which PyTorch would not take.
ON_PAIRS = "tensorkiln_on_pairs"
#: They move, choose or add numbers, and so can treat each part by itself.
_BY_PARTS = frozenset(
    """view.default reshape _unsafe_view flatten unflatten unsqueeze squeeze expand repeat permute
    transpose t clone contiguous detach alias lift_fresh_copy to _to_copy type_as copy slice select
    split split_with_sizes chunk unbind slice_scatter select_scatter cat constant_pad_nd index
    index_select gather index_put flip roll diagonal tril triu unfold sum mean cumsum neg add sub
    rsub where masked_fill fill full full_like new_full scalar_tensor zeros zeros_like new_zeros
    empty empty_like new_empty resolve_conj resolve_neg as_strided""".split()  # noqa: SIM905
)
#: The arguments of those that hold the numbers.
_NUMBERS = frozenset(["self", "other", "tensors", "src", "values", "value", "fill_value", "s"])
#: The operators that are linear in each of these arguments.
_FACTORS = {
    "mul": ("self", "other"),
    "matmul": ("self", "other"),
    "mm": ("self", "mat2"),
    "bmm": ("self", "mat2"),
    "einsum": ("tensors",),
}


@dataclasses.dataclass(frozen=True)
class Parts:
    real: Any
    imaginary: Any
    #: Both along a last axis, if a node has them so already.
    pairs: Node | None = None


def is_complex(value: object) -> bool:
    return any(
        isinstance(leaf, complex) or (isinstance(leaf, torch.Tensor) and leaf.is_complex())
        for leaf in pytree.tree_leaves(value)
    )


def as_pairs(tensor: torch.Tensor) -> torch.Tensor:
    """A complex tensor as a real one with a last axis of 2. Any other as it is."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def split_complex_values(graph: Graph, weights: Sequence[Node], whole: Collection[int]) -> None:
    """The complex `weights` become `as_pairs` of themselves. The `whole` origins stay."""
    known: dict[Node, Parts] = {}
    nodes = [node for node in graph.nodes if node.op != "placeholder"]
    for weight in weights:
        if is_complex(value_of(weight)) and weight.users:
            _split_weight(weight, next(node for node in nodes if node in weight.users), known)
    for node in nodes:
        values = [value_of(node), *map(value_of, node.all_input_nodes)]
        if node.op == "call_function" and is_complex(values) and origin_of(node) not in whole:
            _Rewrite(node, known).run()
    for node in reversed(graph.nodes):
        if node.op == "call_function" and not node.users and is_complex(value_of(node)):
            graph.erase_node(node)


def _split_weight(weight: Node, first_user: Node, known: dict[Node, Parts]) -> None:
    whole, users = value_of(weight), list(weight.users)
    weight.meta["val"] = as_pairs(whole)
    editor = Editor(first_user)
    joined = editor.call_giving(whole, aten.view_as_complex.default, weight)
    for user in users:
        user.replace_input_with(weight, joined)
    _Rewrite(joined, known).run()


class _Rewrite(Editor):
    """Of one node. A complex result stays, as `view_as_complex`, for users that have no rule."""

    def __init__(self, node: Node, known: dict[Node, Parts]) -> None:
        super().__init__(node)
        self._known = known

    def run(self) -> None:
        node = self.node
        operands = [each for each in node.all_input_nodes if is_complex(value_of(each))]
        if node.target is operator.getitem and operands[0] in self._known:
            whole = self._known[operands[0]]
            pieces = (self._item(each, node.args[1]) for each in (whole.real, whole.imaginary))
            self._finish(Parts(*pieces))
            return
        rule = self._rule() if all(each in self._known for each in operands) else None
        if rule is not None:
            self._finish(rule(named_arguments(node)))

    def _rule(self) -> Callable[[dict[str, Any]], Parts | Node] | None:
        key = operator_key(self.node.target)
        if not key.startswith("aten::"):
            return None
        overload = key.removeprefix("aten::")
        name = overload.partition(".")[0]
        arguments = named_arguments(self.node)
        settings = [value for each, value in arguments.items() if each not in _NUMBERS]
        if {name, overload} & _BY_PARTS and not is_complex(settings):
            is_truth = getattr(value_of(self.node), "dtype", None) == torch.bool
            return None if is_truth else self._by_parts
        if name in _FACTORS:
            return functools.partial(self._product, _FACTORS[name])
        if name.startswith("_fft_"):
            return self._transform
        exponent = arguments.get("exponent")
        if name == "pow" and not (isinstance(exponent, int | float) and exponent in range(1, 9)):
            return None
        return getattr(self, f"rule_{name.lstrip('_')}", None)

    def _finish(self, result: Parts | Node) -> None:
        value = value_of(self.node)
        if isinstance(result, Node):
            self.replace(self._cast(result, value.dtype))
        elif isinstance(value, torch.Tensor):
            dtype = value.dtype.to_real()
            if result.pairs is None:
                result = Parts(self._cast(result.real, dtype), self._cast(result.imaginary, dtype))
            pairs = self._pairs(result)
            joined = self.call_giving(value, aten.view_as_complex.default, pairs)
            self._known[joined] = dataclasses.replace(result, pairs=pairs)
            self.replace(joined)
        else:
            self._known[self.node] = result

    def _item(self, whole: Node, index: Any) -> Node:
        return self.call_giving(value_of(whole)[index], operator.getitem, whole, index)

    def _cast(self, node: Node, dtype: torch.dtype) -> Node:
        if value_of(node).dtype == dtype:
            return node
        return self.call(aten._to_copy.default, node, dtype=dtype)

    def _parts(self, operand: Any) -> Parts:
        if not isinstance(operand, Node):
            return Parts(operand.real, operand.imag) if is_complex(operand) else Parts(operand, 0)
        if operand in self._known:
            return self._known[operand]
        is_tensor = isinstance(value_of(operand), torch.Tensor)
        return Parts(operand, self.call(aten.zeros_like.default, operand) if is_tensor else 0)

    def _pairs(self, parts: Parts) -> Node:
        if parts.pairs is not None:
            return parts.pairs
        both = [self.call(aten.unsqueeze.default, x, -1) for x in (parts.real, parts.imaginary)]
        return self.call(aten.cat.default, both, -1)

    def _from_pairs(self, pairs: Node) -> Parts:
        real, imaginary = (self.call(aten.select.int, pairs, -1, part) for part in (0, 1))
        return Parts(real, imaginary, pairs)

    def _again(self, arguments: dict[str, Any], result: object = None) -> Node:
        """The node's own operator on other arguments."""
        target: Any = self.node.target
        named = {each.name for each in target._schema.arguments if each.kwarg_only}
        args = [value for name, value in arguments.items() if name not in named]
        given = {name: arguments[name] for name in named if name in self.node.kwargs}
        if result is None:
            return self.call(target, *args, **given)
        return self.call_giving(result, target, *args, **given)

    def _by_parts(self, arguments: dict[str, Any]) -> Parts | Node:
        dtype = arguments.get("dtype")
        if dtype is not None and dtype.is_complex:
            arguments["dtype"] = dtype.to_real()
        numbers = {name: arguments[name] for name in _NUMBERS & arguments.keys()}
        split = pytree.tree_map(self._parts, numbers)
        real, imaginary = (
            self._again(arguments | pytree.tree_map(operator.attrgetter(part), split))
            for part in ("real", "imaginary")
        )
        return Parts(real, imaginary) if is_complex(value_of(self.node)) else real

    def _product(self, names: tuple[str, ...], arguments: dict[str, Any]) -> Parts:
        """The sum of the real products of every choice of parts."""
        factors, tree = pytree.tree_flatten({name: arguments[name] for name in names})
        choices = []
        for factor in factors:
            parts = self._parts(factor) if is_complex(value_of(factor)) else None
            choices.append([(0, parts.real), (1, parts.imaginary)] if parts else [(0, factor)])
        sums: dict[int, Node] = {}
        for choice in itertools.product(*choices):
            powers, chosen = zip(*choice, strict=True)
            term = self._again(arguments | pytree.tree_unflatten(chosen, tree))
            sign, part = divmod(sum(powers) % 4, 2)
            combine = aten.sub.Tensor if sign else aten.add.Tensor
            sums[part] = self.call(combine, sums[part], term) if part in sums else term
        return Parts(sums[0], sums[1])

    def _transform(self, arguments: dict[str, Any]) -> Parts | Node:
        """Its converter takes and gives pairs."""
        if arguments["self"] in self._known:
            arguments["self"] = self._pairs(self._known[arguments["self"]])
        value = value_of(self.node)
        result = self._again(arguments, as_pairs(value))
        result.meta[ON_PAIRS] = True
        return self._from_pairs(result) if value.is_complex() else result

    def _times(self, x: Parts, y: Parts) -> Parts:
        times = functools.partial(self.call, aten.mul.Tensor)
        return Parts(
            self.call(aten.sub.Tensor, times(x.real, y.real), times(x.imaginary, y.imaginary)),
            self.call(aten.add.Tensor, times(x.real, y.imaginary), times(x.imaginary, y.real)),
        )

    def _over(self, x: Parts, divisor: Any) -> Parts:
        return Parts(*(self.call(aten.div.Tensor, part, divisor) for part in (x.real, x.imaginary)))

    def _polar(self, size: Node, angle: Node) -> Parts:
        waves = (self.call(wave, angle) for wave in (aten.cos.default, aten.sin.default))
        return Parts(*(self.call(aten.mul.Tensor, size, wave) for wave in waves))

    # The rules, by the operators' names without leading underscores.

    def rule_view_as_complex(self, arguments: dict[str, Any]) -> Parts:
        return self._from_pairs(arguments["self"])

    def rule_view_as_real(self, arguments: dict[str, Any]) -> Node:
        parts = self._known[arguments["self"]]
        # This is how `real` and `imag` arrive, and they need no copy.
        last = value_of(self.node).ndim - 1
        for user in list(self.node.users):
            if user.target is aten.select.int and user.args[1:] in ((last, 0), (last, 1)):
                user.replace_all_uses_with(parts.imaginary if user.args[2] else parts.real)
        return self._pairs(parts)

    def rule_complex(self, arguments: dict[str, Any]) -> Parts:
        given = arguments["real"], arguments["imag"]
        if len({str(value_of(part).shape) for part in given}) == 1:
            return Parts(*given)
        ones = [self.call(aten.ones_like.default, part) for part in reversed(given)]
        return Parts(*map(functools.partial(self.call, aten.mul.Tensor), given, ones))

    def rule_polar(self, arguments: dict[str, Any]) -> Parts:
        return self._polar(arguments["abs"], arguments["angle"])

    def rule_conj(self, arguments: dict[str, Any]) -> Parts:
        x = self._known[arguments["self"]]
        return Parts(x.real, self.call(aten.neg.default, x.imaginary))

    rule_conj_physical = rule_conj

    def rule_abs(self, arguments: dict[str, Any]) -> Node:
        x = self._known[arguments["self"]]
        return self.call(aten.hypot.default, x.real, x.imaginary)

    def rule_angle(self, arguments: dict[str, Any]) -> Node:
        x = self._known[arguments["self"]]
        return self.call(aten.atan2.default, x.imaginary, x.real)

    def rule_exp(self, arguments: dict[str, Any]) -> Parts:
        x = self._known[arguments["self"]]
        return self._polar(self.call(aten.exp.default, x.real), x.imaginary)

    def rule_log(self, arguments: dict[str, Any]) -> Parts:
        size = self.rule_abs(arguments)
        return Parts(self.call(aten.log.default, size), self.rule_angle(arguments))

    def rule_pow(self, arguments: dict[str, Any]) -> Parts:
        x = self._known[arguments["self"]]
        return functools.reduce(self._times, [x] * int(arguments["exponent"]))

    def rule_reciprocal(self, arguments: dict[str, Any]) -> Parts:
        size = self.rule_abs(arguments)  # Twice by it, since its square may overflow.
        return self._over(self._over(self.rule_conj(arguments), size), size)

    def rule_div(self, arguments: dict[str, Any]) -> Parts:
        x, y = self._parts(arguments["self"]), arguments["other"]
        if not is_complex(value_of(y)):
            return self._over(x, y)
        is_tensor = isinstance(y, Node)
        return self._times(
            x, self.rule_reciprocal({"self": y}) if is_tensor else self._parts(1 / y)
        )
