"""Runs symbols in real MXNet."""

import dataclasses
import os
from pathlib import Path

# Its own kernels define what an operator means; oneDNN's differ from them in corner cases.
os.environ.setdefault("MXNET_MKLDNN_ENABLED", "0")
os.environ.setdefault("MXNET_USE_MKLDNN_RNN", "0")
os.environ.setdefault("MXNET_STORAGE_FALLBACK_LOG_VERBOSE", "0")

import mxnet as mx

RECORDER = Path(__file__).parents[2] / "python" / "tensorkiln" / "record_mxnet.py"
PUBLIC_FILES = Path(__file__).parents[3] / "shared" / "mxnet-files"


@dataclasses.dataclass
class Case:
    name: str
    symbol: mx.sym.Symbol
    #: By name: how to draw it, its shape, and optionally its type.
    inputs: dict
    #: Ranges to compile for, which hold the inputs' shapes.
    ranges: dict | None = None
    #: The same function in other operators, where MXNet's plain CPU kernels do not run the symbol.
    stand_in: mx.sym.Symbol | None = None

    def weights(self):
        """How to draw each variable that is neither an input nor a label."""
        symbol = self._runnable()
        shapes = {name: recipe[1] for name, recipe in self.inputs.items()}
        arguments, _, states = symbol.infer_shape(**shapes)
        names = symbol.list_arguments() + symbol.list_auxiliary_states()
        return {
            name: ("uniform:0.5:1.5" if name.endswith(("_var", "_gamma")) else "weight", shape)
            for name, shape in zip(names, arguments + states, strict=True)
            if name not in self.inputs and not name.endswith("label")
        }

    def expected(self, inputs, weights):
        return run(self._runnable(), inputs, weights)

    def _runnable(self):
        return self.symbol if self.stand_in is None else self.stand_in


def run(symbol, inputs, weights):
    """The results at inference, from NumPy arrays or MXNet's."""
    executor = symbol.simple_bind(
        mx.cpu(),
        grad_req="null",
        type_dict={name: array.dtype for name, array in inputs.items()},
        **{name: array.shape for name, array in inputs.items()},
    )
    for name, array in {**weights, **inputs}.items():
        {**executor.arg_dict, **executor.aux_dict}[name][:] = array
    return [result.asnumpy() for result in executor.forward(is_train=False)]
