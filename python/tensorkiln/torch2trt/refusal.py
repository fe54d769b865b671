"""How a part of TensorRT that is absent here is refused."""

from tensorkiln._errors import UnsupportedError


class AbsentError(UnsupportedError, AttributeError):
    """Also an AttributeError, because programs probe TensorRT's versions with `hasattr`."""


def absent(owner: str, name: str) -> AbsentError:
    if "plugin" in name.lower():
        return AbsentError(
            f"{owner}.{name} is not supported, because TensorRT plugins cannot run here; "
            "remove the converter, or register a custom kernel with tk.converter"
        )
    return AbsentError(f"{owner}.{name} is not supported; docs/torch2trt.md lists what is")
