"""What an engine does when it runs."""

import dataclasses
from collections.abc import Iterable

from tensorkiln import _native
from tensorkiln._options import FilePath
from tensorkiln._page import Report, save_page


@dataclasses.dataclass(frozen=True)
class Partition:
    """A part of the model that one target runs."""

    target: str
    #: The user's calls, in order.
    operators: tuple[str, ...]
    #: Why it is not on the chosen target; empty if it is.
    reason: str = ""


class Plan:
    """An engine's kernels and memory. It prints as a table.

    Sizes are those at the shape that the engine is tuned for.
    """

    def __init__(self, model: _native.Model) -> None:
        self._model = model

    @property
    def partitions(self) -> list[Partition]:
        """In the order in which they run."""
        return [
            Partition(target, tuple(calls), reason)
            for target, calls, reason in self._model.partitions()
        ]

    @property
    def steps(self) -> list[str]:
        """What each kernel computes, such as "conv+add+max"."""
        return self._model.steps()

    @property
    def precisions(self) -> list[str]:
        """The type that each step multiplies in, or else stores, such as "float16" or "int8"."""
        return self._model.precisions()

    @property
    def pinned(self) -> dict[str, str]:
        """The `precision_overrides` that a `tolerance` added. Loading does not restore them."""
        return dict.fromkeys(self._model.pinned, "fp32")

    @property
    def kernels(self) -> list[str]:
        """The name of the kernel that runs each step. It needs the device."""
        return self._model.kernels()

    @property
    def activation_bytes(self) -> int:
        """The memory for intermediate values, for each call in flight."""
        return self._model.activation_bytes()[0]

    @property
    def peak_alive_bytes(self) -> int:
        """The most intermediate bytes alive at once, which no memory plan can go below."""
        return self._model.activation_bytes()[1]

    @property
    def workspace_bytes(self) -> int:
        """The scratch memory that library kernels need besides. It needs the device."""
        return self._model.workspace_bytes()

    def save_html(
        self,
        path: FilePath,
        *reports: Report,
        title: str = "",
        sources: Iterable[FilePath] | FilePath = (),
    ) -> None:
        """Writes one self-contained page: the source, the kernels, fallbacks and memory.

        Args:
            path: The file to write.
            reports: What `profile`, `benchmark`, `verify` and `evaluate` found for this engine.
            title: By default the name of the model's file.
            sources: The model's Python files, for an engine that another process compiled.
        """
        save_page(self._model, path, reports, title, sources)

    def __repr__(self) -> str:
        return self._model.describe_plan()
