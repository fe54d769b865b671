"""The stand-in for a model's own result class."""

from collections.abc import Iterator, KeysView, Mapping
from typing import Any


class Output:
    """Named results, read by attribute, key or index. It unpacks as a named tuple does.

    A loaded engine gives one where the model gave an object whose class this process has not
    imported.
    """

    def __init__(self, fields: Mapping[str, Any]) -> None:
        vars(self).update(fields)

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"the result has no field {name!r}; it has {', '.join(vars(self))}")

    def __getitem__(self, key: str | int | slice) -> Any:
        return vars(self)[key] if isinstance(key, str) else tuple(self)[key]

    def __contains__(self, key: object) -> bool:
        return key in vars(self)

    def __iter__(self) -> Iterator[Any]:
        return iter(vars(self).values())

    def __len__(self) -> int:
        return len(vars(self))

    def keys(self) -> KeysView[str]:
        return vars(self).keys()

    def __repr__(self) -> str:
        return f"Output({', '.join(f'{key}={value!r}' for key, value in vars(self).items())})"
