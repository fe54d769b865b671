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
from torch.testing._internal.common_utils import set_default_dtype
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

import tensorkiln as tk

#: Uninitialised memory has no right answer.
OPERATORS = {op.full_name: op for op in op_db if not re.match("(new_)?empty", op.name)}
DTYPES = ("float32", "int64", "bool")
#: Samples in one engine. Most of a compilation's time does not depend on their number.
BATCH = 24
#: For the operators that choose among equal elements, where the axis is among the arguments.
AXIS_PLACES = {"topk": 2, "kthvalue": 2, "mode": 1}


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
        if self.op.name in AXIS_PLACES:
            # Which of equal elements are taken is unspecified, so compare what the places hold.
            axis = next(iter(args[AXIS_PLACES[self.op.name] :]), kwargs.get("dim", -1))
            places = results[1] if results[1].ndim == args[0].ndim else results[1].unsqueeze(axis)
            results[1] = args[0].gather(axis, places)
        if self.op.name in ("sort", "argsort") and not kwargs.get("stable"):
            # So is their order.
            axis = next(iter(args[1:]), kwargs.get("dim", -1))
            results[-1:] = args[0].gather(axis, results[-1]), results[-1].sum(axis)
        # An engine's results are real.
        return [
            torch.view_as_real(x.resolve_conj()) if torch.is_tensor(x) and x.is_complex() else x
            for x in results
        ]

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


def assert_matches(results, model, inputs):
    """Where terms cancel, PyTorch's float32 misses the bound itself, so its float64 counts too."""
    expected = run_pytorch(model, inputs)
    try:
        assert_close(results, expected)
    except AssertionError as mismatch:
        try:
            wide = tree_map(lambda x: x.double() if x.is_floating_point() else x, inputs)
            with set_default_dtype(torch.float64):  # What integers are promoted to.
                exact = run_pytorch(model, wide)
            exact = tree_map(lambda x, like: x.to(like.dtype), exact, expected)
            assert_close(results, exact)
        except Exception:
            raise mismatch from None


def judge_together(samples, backend):
    # With no tensor at all among the arguments, an engine would give NumPy arrays.
    def model(inputs, _=None):
        return [sample(tensors) for sample, tensors in zip(samples, inputs, strict=True)]

    inputs = [[tensor.clone() for tensor in sample.tensors] for sample in samples]
    # Other values than those compared on, so that a frozen one shows.
    examples = [[torch.ones_like(tensor) for tensor in tensors] for tensors in inputs]
    try:
        engine = backend.compile(model, (examples, torch.ones(1)), fallback=False)
        results = backend.run(engine, inputs, torch.ones(1))
        assert_matches(results, model, inputs)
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


def reason_of(verdict):
    """The first reason in a refusal, without its sizes."""
    reasons = [line.strip() for line in verdict.detail.splitlines() if line.startswith("    ")]
    return re.sub(r"\[.*?\]", "", (reasons or [verdict.detail.partition("\n")[0]])[0])[:100]


def report(results, commonest):
    """Counts `results`, which have the verdicts by operator and type."""
    kinds, reasons = collections.defaultdict(collections.Counter), collections.Counter()
    for (name, _), verdicts in results.items():
        for verdict in verdicts:
            kinds[name][verdict.kind] += 1
            if verdict.kind == "refused":
                reasons[reason_of(verdict)] += 1
    print("The commonest reasons for refusal:")
    for reason, count in reasons.most_common(commonest):
        print(f"{count:7} {reason}")
    if wrong := [
        f"{name} ({counts['wrong']})" for name, counts in kinds.items() if counts["wrong"]
    ]:
        print("Wrong:", ", ".join(wrong))
    whole = sum(counts["matched"] == counts.total() for counts in kinds.values())
    print(f"Every sample matched for {whole} of {len(kinds)} operators")
    print(f"In all: {summarize(sum(kinds.values(), collections.Counter()))}")
    return not wrong


def main():
    backends = {each.name: each for each in BACKENDS if each.precision == "fp32"}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="of the operators' names")
    parser.add_argument("--backend", choices=backends, default="cpu")
    parser.add_argument("--dtypes", nargs="+", default=DTYPES)
    parser.add_argument("--samples", type=int, help="the most for one operator and type")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--reasons", type=int, default=30, help="how many of them to list")
    parser.add_argument("--verbose", action="store_true", help="give each operator's counts")
    options = parser.parse_args()

    results = {}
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
            verdicts = results[name, dtype] = future.result()
            if verdicts and options.verbose:
                counts = collections.Counter(verdict.kind for verdict in verdicts)
                print(f"{name} {dtype}: {summarize(counts)}", flush=True)
            for verdict in [each for each in verdicts if each.kind == "wrong"][:2]:
                print(f"{name} {dtype}: {verdict.detail[:1000]}\n", file=sys.stderr)
    return 0 if report(results, options.reasons) else 1


if __name__ == "__main__":
    sys.exit(main())
