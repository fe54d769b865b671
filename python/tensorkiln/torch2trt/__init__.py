"""torch2trt's interface, so that its users need change only their imports."""

# As there, the function takes the name `torch2trt` from the module that holds it.
from tensorkiln.torch2trt.torch2trt import *  # noqa: F403
from tensorkiln.torch2trt.torch2trt import __all__ as __all__
