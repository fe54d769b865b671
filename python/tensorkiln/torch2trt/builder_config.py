"""The `ctx.builder_config` of converters, from which they can read the options."""

from collections.abc import Mapping
from typing import Any

from tensorkiln.torch2trt.refusal import absent

_MEMBERS = {
    "default_device_type": "default_device_type",
    "DLA_core": "dla_core",
    "max_workspace_size": "max_workspace_size",
    "avg_timing_iterations": "avg_timing_iterations",
}
_FLAGS = {"FP16": "fp16_mode", "INT8": "int8_mode", "GPU_FALLBACK": "gpu_fallback"}


class BuilderConfig:
    def __init__(self, arguments: Mapping[str, Any]) -> None:
        vars(self)["_arguments"] = arguments

    def __getattr__(self, name: str) -> Any:
        if name not in _MEMBERS:
            raise absent("builder_config", name)
        return self._arguments[_MEMBERS[name]]

    def __setattr__(self, name: str, value: object) -> None:
        raise absent("setting builder_config", name)

    def get_flag(self, flag: Any) -> bool:
        return flag.name in _FLAGS and bool(self._arguments[_FLAGS[flag.name]])

    def can_run_on_DLA(self, layer: object) -> bool:
        return False
