"""Compares engines with PyTorch on its own OpInfo samples. `make test-opinfo` runs them all.

A sample is matched, refused with an UnsupportedError, or wrong. Any other error counts as wrong.
Samples that PyTorch itself cannot run, or that give no tensor, are not counted.
"""

import argparse
import collections
import dataclasses
import random
import re
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import torch
from backends import BACKENDS, assert_close, run_pytorch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

import tensorkiln as tk

#: Uninitialised memory has no right answer.
OPERATORS = {op.full_name: op for op in op_db if not re.match("(new_)?empty", op.name)}
DTYPES = ("float32", "int64", "bool")
#: Samples in one engine. Most of a compilation's time does not depend on their number.
BATCH = 24


class Sample:
    """One call, as a function of its tensors."""

    def __init__(self, op, sample):
        self.op = op
        self.text = sample.summary()
        self.leaves, self.tree = tree_flatten(((sample.input, *sample.args), sample.kwargs))
        self.tensors = [leaf for leaf in self.leaves if isinstance(leaf, torch.Tensor)]

    def __call__(self, tensors):
        given = iter(tensors)
        leaves = [next(given) if isinstance(x, torch.Tensor) else x for x in self.leaves]
        args, kwargs = tree_unflatten(leaves, self.tree)
        results = tree_leaves(self.op(*args, **kwargs))
        if self.op.name == "topk":
            # Which of equal elements are taken is unspecified, so compare what the places hold.
            results[1] = args[0].gather(args[2] if len(args) > 2 else -1, results[1])
        return results

    def has_answer(self):
        if any(tensor.layout != torch.strided for tensor in self.tensors):
            return False
        try:
            return any(isinstance(x, torch.Tensor) for x in run_pytorch(self, self.tensors))
        except Exception:
            return False


@dataclasses.dataclass(frozen=True)
class Verdict:
    kind: str
    detail: str = ""


def draw_samples(name, dtype, limit=None):
    """The same samples on every run: all, or `limit` of them."""
    op, dtype = OPERATORS[name], getattr(torch, dtype)
    if not op.supports_dtype(dtype, "cpu"):
        return []
    torch.manual_seed(0)
    samples = [Sample(op, each) for each in op.sample_inputs("cpu", dtype, set_seed=False)]
    random.Random(0).shuffle(samples)
    return [sample for sample in samples[:limit] if sample.has_answer()]


def judge_together(samples, backend):
    # With no tensor at all among the arguments, an engine would give NumPy arrays.
    def model(inputs, _=None):
        return [sample(tensors) for sample, tensors in zip(samples, inputs, strict=True)]

    inputs = [[tensor.clone() for tensor in sample.tensors] for sample in samples]
    # Other values than those compared on, so that a frozen one shows.
    examples = [[torch.ones_like(tensor) for tensor in tensors] for tensors in inputs]
    try:
        engine = backend.compile(model, (examples, torch.ones(1)))
        assert_close(backend.run(engine, inputs, torch.ones(1)), run_pytorch(model, inputs))
    except tk.UnsupportedError as error:
        return Verdict("refused", str(error))
    except Exception as error:
        return Verdict("wrong", f"{samples[0].text}\n{type(error).__name__}: {error}")
    return Verdict("matched")


def judge(name, dtype, backend, limit=None):
    """A verdict for each sample of an operator."""
    verdicts = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        samples = draw_samples(name, dtype, limit)
        for start in range(0, len(samples), BATCH):
            batch = samples[start : start + BATCH]
            verdict = judge_together(batch, backend)
            if verdict.kind == "matched" or len(batch) == 1:
                verdicts += [verdict] * len(batch)
            else:
                verdicts += [judge_together([sample], backend) for sample in batch]
    return verdicts


def summarize(counts):
    return ", ".join(f"{counts[kind]} {kind}" for kind in ("matched", "refused", "wrong"))


def main():
    backends = {each.name: each for each in BACKENDS if each.precision == "fp32"}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the operators' names")
    parser.add_argument("--backend", choices=backends, default="cpu")
    parser.add_argument("--dtypes", nargs="+", default=DTYPES)
    parser.add_argument("--samples", type=int, help="the most for one operator and type")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()

    totals = collections.Counter()
    with ProcessPoolExecutor(
        options.jobs, get_context("spawn"), torch.set_num_threads, [1]
    ) as pool:
        futures = {
            (name, dtype): pool.submit(
                judge, name, dtype, backends[options.backend], options.samples
            )
            for dtype in options.dtypes
            for name in OPERATORS
            if re.search(options.pattern, name)
        }
        for (name, dtype), future in futures.items():
            verdicts = future.result()
            counts = collections.Counter(verdict.kind for verdict in verdicts)
            totals += counts
            if verdicts:
                print(f"{name} {dtype}: {summarize(counts)}", flush=True)
            for verdict in verdicts:
                if verdict.kind == "wrong":
                    print(verdict.detail, file=sys.stderr)
    print(f"In all: {summarize(totals)}")
    return 1 if totals["wrong"] else 0


if __name__ == "__main__":
    sys.exit(main())
