"""Compiles architectures drawn at random from timm and transformers, with no fallback.

One that is too large, or that PyTorch cannot build or run to a useful result, is replaced by the
next. Any other error is a failure, also if it is export's. It exits with 1 unless nine in ten pass.
"""

import argparse
import collections
import contextlib
import importlib
import multiprocessing
import multiprocessing.connection
import os
import random
import sys
import time
import traceback
import warnings

import architectures
import torch
from backends import BACKENDS
from whole_models import VacuousError

import tensorkiln as tk


def examine(library, name, backends, verbose, pipe):
    """Before each stage it sends the verdict that holds if the process ends there."""
    os.environ |= {"HF_HUB_OFFLINE": "1", "TRANSFORMERS_VERBOSITY": "error"}
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    def describe(error):
        if verbose:
            traceback.print_exception(error)
        return " ".join(f"{type(error).__name__}: {error}".split())[: None if verbose else 500]

    try:
        reference = architectures.reference(library, name)
    except Exception as error:
        is_large = isinstance(error, architectures.TooLargeError)
        pipe.send(("too large" if is_large else "replaced", describe(error)[:160]))
        return
    verdict, notes = "pass", []
    for backend in backends:
        pipe.send(("FAIL", f"{backend.name}: it crashed or ran out of time"))
        try:
            notes.append(
                f"{backend.name}: {reference.check(backend, reference.compile(backend))[1]:.1e}"
            )
        except VacuousError as error:
            verdict = "replaced" if verdict == "pass" else verdict
            notes.append(f"{backend.name}: {describe(error)}")
        except Exception as error:
            verdict = "FAIL"
            notes.append(f"{backend.name}: {describe(error)}")
    pipe.send((verdict, "; ".join(notes)))


class Trial:
    """One architecture, in a process of its own."""

    def __init__(self, context, library, name, options):
        self.library, self.name = library, name
        self.start = time.monotonic()
        self.pipe, far_end = context.Pipe(duplex=False)
        backends = [each for each in BACKENDS if each.name in options.backends]
        self.process = context.Process(
            target=examine, args=(library, name, backends, options.verbose, far_end)
        )
        self.process.start()
        far_end.close()

    def seconds(self):
        return time.monotonic() - self.start

    def finish(self):
        self.process.kill()
        self.process.join()
        outcome = "replaced", "PyTorch crashed or ran out of time"
        with self.pipe, contextlib.suppress(EOFError):
            while self.pipe.poll():
                outcome = self.pipe.recv()
        return outcome


def run_round(queues, wanted, options):
    """The verdicts by library. Which names are tried does not depend on the number of jobs."""
    # A fork saves each process its imports, but CUDA does not survive one, and export starts it.
    context = multiprocessing.get_context("fork")
    if any(name.startswith("cuda") for name in options.backends):
        importlib.import_module("torch._dynamo")
    else:
        tk.inspect(torch.nn.Mish(), torch.ones(1), target="cpu")
    if "transformers" in queues:
        importlib.import_module("transformers.models.bert.modeling_bert")
    waiting = collections.deque(library for library in queues for _ in range(wanted[library]))
    counts = {library: collections.Counter() for library in queues}
    running = []
    while waiting or running:
        while waiting and len(running) < options.jobs:
            library = waiting.popleft()
            if queues[library]:
                running.append(Trial(context, library, queues[library].pop(), options))
        multiprocessing.connection.wait([trial.process.sentinel for trial in running], timeout=1)
        for trial in list(running):
            if trial.process.is_alive() and trial.seconds() < options.seconds:
                continue
            running.remove(trial)
            verdict, note = trial.finish()
            counts[trial.library][verdict] += 1
            if verdict not in ("pass", "FAIL"):
                waiting.appendleft(trial.library)
            title = f"{trial.library}/{trial.name}"
            print(f"{verdict:9} {title} ({trial.seconds():.0f} s) {note}", flush=True)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="in place of a draw, such as timm/resnet18")
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--timm", type=int, default=40, help="how many to draw")
    parser.add_argument("--transformers", type=int, default=15, help="how many to draw")
    parser.add_argument("--backends", nargs="+", choices=[each.name for each in BACKENDS])
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=600, help="the limit for one architecture")
    parser.add_argument("--verbose", action="store_true", help="print whole errors")
    parser.set_defaults(backends=["cpu"])
    options = parser.parse_args()
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"  # Or asking for a GPU would start CUDA.
    torch.set_num_threads(1)

    queues = collections.defaultdict(list)
    for title in reversed(options.names):
        library, _, name = title.partition("/")
        if library not in architectures.MOST_PARAMETERS or name not in architectures.names(library):
            parser.error(f"'{title}' is no architecture of timm or transformers")
        queues[library].append(name)
    wanted = {library: len(names) for library, names in queues.items()}
    if not options.names:
        print(f"Seed {options.seed}", flush=True)
        wanted = {"transformers": options.transformers, "timm": options.timm}
        for library in filter(wanted.get, wanted):
            queues[library] = architectures.names(library)
            random.Random(options.seed).shuffle(queues[library])

    counts = run_round(queues, wanted, options)
    for library, count in counts.items():
        print(
            f"{library}: {count['pass']} of {count['pass'] + count['FAIL']} pass; "
            f"{count['replaced']} replaced, {count['too large']} too large"
        )
    total = sum(counts.values(), collections.Counter())
    return 0 if total["pass"] >= max(9 * total["FAIL"], 1) else 1


if __name__ == "__main__":
    sys.exit(main())
