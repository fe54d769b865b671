"""Records what MXNet computes, for `tensorkiln verify` and `tensorkiln evaluate`.

Copy this one file to the machine that has MXNet. It needs nothing else but NumPy, and keeps to what
Python 2.7 and MXNet's Symbol interface have.

    python record_mxnet.py net-symbol.json net-0000.params x.npy -o recording.npz
    python record_mxnet.py net-symbol.json net-0000.params data.npz -o outputs.npz --batch 100

The first form records the inputs and every value of the graph. With --batch, it runs a whole data
set, and records the outputs alone.
"""

import argparse
import collections
import io
import os
import sys
import zipfile

import numpy as np


def load_weights(mx, path):
    loaded = mx.nd.load(path)
    if not isinstance(loaded, dict):
        sys.exit("%s holds arrays with no names" % path)
    return {key[4:] if key[:4] in ("arg:", "aux:") else key: each for key, each in loaded.items()}


def find_inputs(symbol, weights):
    """A file that was saved from an executor has the last batch among its weights."""
    names = [name for name in symbol.list_arguments() if name not in weights or name == "data"]
    names = [name for name in names if not name.endswith("label")]
    if all(name[:4] == "data" and name[4:].isdigit() for name in names):
        names.sort(key=lambda name: int(name[4:]))  # Gluon numbers a block's arguments.
    return list(collections.OrderedDict.fromkeys(names))


def load_inputs(arguments, names, variables):
    """Arrays go by their names, and the others to the inputs that have none yet, in order."""
    named, ordered = {}, []
    for argument in arguments:
        name, _, path = ("", "", argument) if os.path.exists(argument) else argument.partition("=")
        loaded = np.load(path or name)
        arrays = [(k, loaded[k]) for k in loaded.files] if hasattr(loaded, "files") else []
        for key, array in arrays or [(name, loaded)]:
            if key in variables and not key.endswith("label"):
                named[key] = array
            elif key not in ("labels", "label", "y", "target", "targets", "softmax_label"):
                ordered.append(array)
    missing = [name for name in names if name not in named]
    if len(ordered) < len(missing):
        sys.exit("no array was given for the inputs %s" % ", ".join(missing[len(ordered) :]))
    named.update(zip(missing, ordered))
    return named


def run(mx, symbol, weights, inputs, context):
    types = {name: array.dtype for name, array in inputs.items()}
    shapes = {name: array.shape for name, array in inputs.items()}
    executor = symbol.simple_bind(context, grad_req="null", type_dict=types, **shapes)
    arguments = zip(symbol.list_arguments(), executor.arg_arrays)
    states = zip(symbol.list_auxiliary_states(), executor.aux_arrays)
    for name, array in list(arguments) + list(states):
        if name in inputs:
            array[:] = inputs[name]
        elif name in weights:
            array[:] = weights[name].astype(array.dtype).as_in_context(context)
    return [result.asnumpy() for result in executor.forward(is_train=False)]


def record_values(mx, symbol, weights, inputs, context):
    internals = symbol.get_internals()
    variables = set(symbol.list_arguments() + symbol.list_auxiliary_states())
    kept = [(i, name) for i, name in enumerate(internals.list_outputs()) if name not in variables]
    group = mx.sym.Group([internals[i] for i, _ in kept] + [symbol])
    results = run(mx, group, weights, inputs, context)
    values, counts = collections.OrderedDict(inputs), collections.Counter()
    for (_, name), result in zip(kept, results):
        counts[name] += 1
        values[name if counts[name] == 1 else "%s#%d" % (name, counts[name])] = result
    # Names may repeat, so the outputs are recorded by position too.
    values.update(("arr_%d" % i, result) for i, result in enumerate(results[len(kept) :]))
    return values


def record_outputs(mx, symbol, weights, inputs, context, batch):
    parts = []
    for first in range(0, min(len(array) for array in inputs.values()), batch):
        rows = {name: array[first : first + batch] for name, array in inputs.items()}
        parts.append(run(mx, symbol, weights, rows, context))
    return {"arr_%d" % i: np.concatenate(results) for i, results in enumerate(zip(*parts))}


def save(path, arrays):
    """`numpy.savez` would take some names for its own parameters."""
    with zipfile.ZipFile(path, "w", allowZip64=True) as archive:
        for name, array in arrays.items():
            member = io.BytesIO()
            np.save(member, array)
            archive.writestr(name + ".npy", member.getvalue())


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("symbol", help="the -symbol.json file")
    parser.add_argument("params", help="the .params file")
    parser.add_argument("inputs", nargs="+", help=".npy or .npz files, in order or as name=file")
    parser.add_argument("-o", "--output", required=True, help="the .npz file to write")
    parser.add_argument("--batch", type=int, help="record the outputs of a data set, in batches")
    parser.add_argument("--outputs", action="append", help="a value at which to cut the graph")
    parser.add_argument("--gpu", type=int, help="the GPU to run on; by default the CPU")
    options = parser.parse_args()
    if options.batch is not None and options.batch < 1:
        parser.error("--batch must be 1 or more")

    import mxnet as mx

    if [int(part) for part in mx.__version__.split(".")[:2]] >= [1, 6]:
        os.environ.setdefault("MXNET_SUBGRAPH_BACKEND", "NONE")  # It would fuse operators.
    symbol = mx.sym.load(options.symbol)
    if options.outputs:
        internals = symbol.get_internals()
        known = internals.list_outputs()
        cuts = [name if name in known else name + "_output" for name in options.outputs]
        symbol = mx.sym.Group([internals[name] for name in cuts])
    weights = load_weights(mx, options.params)
    inputs = load_inputs(options.inputs, find_inputs(symbol, weights), symbol.list_arguments())
    context = mx.cpu() if options.gpu is None else mx.gpu(options.gpu)
    if options.batch:
        arrays = record_outputs(mx, symbol, weights, inputs, context, options.batch)
    else:
        arrays = record_values(mx, symbol, weights, inputs, context)
    save(options.output, arrays)
    print("wrote %d arrays to %s with MXNet %s" % (len(arrays), options.output, mx.__version__))


if __name__ == "__main__":
    main()
