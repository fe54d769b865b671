"""What no converter can do by looking at one node: complex values, and addresses in memory."""

from collections.abc import Collection, Iterator

from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.fx import GraphModule, Node

from tensorkiln._torch.complex_values import is_complex, split_complex_values
from tensorkiln._torch.nodes import all_nodes, input_nodes, value_of
from tensorkiln._torch.strides import addresses_memory, resolve_addresses, unknowable_addresses

_WAY_OUT = "an engine's inputs and results are real; use torch.view_as_real and view_as_complex"


def needs_rewriting(program: ExportedProgram) -> bool:
    return any(addresses_memory(node) or is_complex(value_of(node)) for node in all_nodes(program))


def obstacles(program: ExportedProgram) -> Iterator[tuple[Node | None, str]]:
    """What in a captured program cannot be rewritten, nor left to PyTorch."""
    yield from unknowable_addresses(program)
    inputs = input_nodes(program)
    for node in [*inputs, *program.graph.output_node().all_input_nodes]:
        if is_complex(value_of(node)):
            role = "an input" if node in inputs else "a result"
            yield None if node in inputs else node, f"{role} is {value_of(node).dtype}: {_WAY_OUT}"


def rewrite(program: ExportedProgram, whole: Collection[int]) -> None:
    """Changes a lowered program in place, but for the complex calls of the `whole` origins."""
    specs = program.graph_signature.input_specs
    placeholders = program.graph.find_nodes(op="placeholder")
    weights = [
        node
        for spec, node in zip(specs, placeholders, strict=True)
        if spec.kind is not InputKind.USER_INPUT
    ]
    for module in program.graph_module.modules():
        if isinstance(module, GraphModule):
            resolve_addresses(module.graph)
            split_complex_values(
                module.graph, weights if module.graph is program.graph else [], whole
            )
