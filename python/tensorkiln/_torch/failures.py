"""What goes wrong while a model is converted."""

from collections.abc import Iterable, Mapping, Sequence

from torch.fx import Node

from tensorkiln._errors import UnsupportedError
from tensorkiln._torch.origins import Origin, origin_of


class Failures:
    """Everything in a model that cannot be compiled, for one error that lists it all."""

    def __init__(self, fatal: Iterable[tuple[Node | None, str]] = ()) -> None:
        #: The calls that PyTorch could still run, with the reason. It is empty for one that is
        #: only refused because an operand's call is.
        self.refused: dict[Node, str] = {}
        self.fatal = list(fatal)

    def __bool__(self) -> bool:
        return bool(self.refused or self.fatal)

    def origins(self) -> set[int]:
        return {origin_of(node) for node, reason in self._all() if node is not None and reason}

    def error(self, origins: Sequence[Origin]) -> UnsupportedError:
        entries = describe(self._all(), origins)
        return UnsupportedError("\n  ".join(["the model cannot be compiled:", *entries]))

    def _all(self) -> list[tuple[Node | None, str]]:
        return [*self.fatal, *self.refused.items()]


def describe(reasons: Iterable[tuple[Node | None, str]], origins: Sequence[Origin]) -> list[str]:
    """For each of the user's calls, its line and then its reasons, indented."""
    by_origin: dict[int, dict[str, None]] = {}
    for node, reason in reasons:
        if reason:
            by_origin.setdefault(-1 if node is None else origin_of(node), {})[reason] = None
    entries = []
    for index, texts in sorted(by_origin.items()):
        origin = origins[index] if index >= 0 else None
        heading = f"{origin.call} at {origin.place}" if origin else "the model"
        entries.append("\n    ".join([heading, *texts]))
    return list(dict.fromkeys(entries))  # A layer that is called in a loop is listed once.


Reasons = Mapping[Node, str]
