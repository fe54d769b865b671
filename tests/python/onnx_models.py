"""Small ONNX models from their text form, and ONNX Runtime as the oracle."""

import numpy as np
import onnx
import onnxruntime
from onnx.reference import ReferenceEvaluator
from onnx_suite import on_backend, options_for

import tensorkiln as tk

onnxruntime.set_default_logger_severity(4)


def parse(graph, opset=18, domains=(), **weights):
    imports = ", ".join([f'"" : {opset}', *(f'"{domain}" : 1' for domain in domains)])
    model = onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> {graph}")
    for name, array in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def one_node(text, opset, inputs, weights):
    """From such as "y = Relu(x)". Its inputs have the types of those arrays."""
    domains = [domain for domain in ("ai.onnx.ml", "com.microsoft") if domain in text]
    model = parse(f"g () => () {{ {text} }}", opset, domains, **weights)
    for name, array in inputs.items():
        element = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, element, array.shape))
    for name in filter(None, model.graph.node[-1].output):
        model.graph.output.append(onnx.helper.make_empty_tensor_value_info(name))
    return model


def oracle(model):
    """A function from inputs by name to the list of outputs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
    return lambda inputs: session.run(None, inputs)


def build(model, backend="cpu", **options):
    return on_backend(tk.compile(model, **options_for(backend), **options), backend)


def assert_same(ours, theirs, bound=1e-5):
    tk.testing.assert_close(list(ours), list(theirs), bound)


def reference_oracle(model):
    return lambda inputs: ReferenceEvaluator(model).run(None, inputs)


def compare(model, *feeds, backend="cpu", bound=1e-5, oracle=oracle, **options):
    """One engine must serve all the feeds."""
    engine, reference = build(model, backend, **options), oracle(model)
    assert feeds
    for feed in feeds:
        assert_same(engine.run(feed).values(), reference(feed), bound)
    return engine


def normal(*shape, dtype=np.float32):
    return np.random.default_rng([len(shape), *shape]).standard_normal(shape).astype(dtype)


def integers(low, high, *shape, dtype=np.int64):
    return np.random.default_rng([len(shape), *shape]).integers(low, high, shape).astype(dtype)


def ints(*values):
    return np.array(values, np.int64)


def floats(*values):
    return np.array(values, np.float32)
