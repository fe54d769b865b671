"""An engine as a service uses it: many threads, many calls, and many builds.

It fails if a result is wrong or memory grows. On a GPU it must have the card to itself, because the
driver counts the memory of all processes together.
"""

from __future__ import annotations

import argparse
import ctypes
import dataclasses
import gc
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from timing import print_table

import tensorkiln as tk

THREADS = 8
SHAPES = {"tokens": "1..8,4..64"}
#: Of the largest expected value, as for one operator with long sums.
BOUNDS = {"fp32": 1e-4, "fp16": 5e-3}


class Tagger(torch.nn.Module):
    """Small, but with indices, a convolution, a norm and a matmul."""

    def __init__(self, words: int) -> None:
        super().__init__()
        self.table = torch.nn.Embedding(words, 64)
        self.mix = torch.nn.Conv1d(64, 64, 3, padding=1)
        self.norm = torch.nn.LayerNorm(64)
        self.head = torch.nn.Linear(64, 16)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        x = self.table(tokens)
        scores: torch.Tensor = self.head(self.norm(x + self.mix(x.mT).relu().mT))
        return scores

    def draw(self, batch: int, length: int) -> torch.Tensor:
        return torch.randint(self.table.num_embeddings, (batch, length))


class MallocInfo(ctypes.Structure):
    _fields_ = (("words", ctypes.c_size_t * 10),)


@dataclasses.dataclass(frozen=True)
class Memory:
    """In bytes."""

    heap: int
    resident: int
    device: int

    @classmethod
    def now(cls, device: str) -> Memory:
        gc.collect()
        on_device = 0
        if device == "cuda":
            torch.cuda.synchronize()
            free, total = torch.cuda.mem_get_info()
            on_device = total - free - torch.cuda.memory_reserved() + torch.cuda.memory_allocated()
        libc = ctypes.CDLL(None)
        libc.mallinfo2.restype = MallocInfo
        words = libc.mallinfo2().words
        mapped, in_use = words[4], words[7]
        libc.malloc_trim(0)
        status = Path("/proc/self/status").read_text()
        return cls(mapped + in_use, int(status.split("VmRSS:")[1].split()[0]) * 1024, on_device)

    def __sub__(self, other: Memory) -> Memory:
        return Memory(
            self.heap - other.heap, self.resident - other.resident, self.device - other.device
        )


class Client:
    """One thread's requests: three shapes of its own, on a stream of its own."""

    def __init__(self, model: Tagger, index: int, device: str) -> None:
        shapes = [(1 + (index + i) % 4, 4 + 3 * index + i) for i in range(3)]
        # Two of each shape, so that the last result left in a buffer is not the right one.
        inputs = [model.draw(*shape) for shape in shapes for _ in range(2)]
        with torch.no_grad():
            self.cases = [(x.to(device), model(x).to(device)) for x in inputs]
        self.scale = max(float(expected.abs().max()) for _, expected in self.cases)
        self.stream = torch.cuda.Stream() if device == "cuda" else None
        self.worst = torch.zeros((), device=device)

    def call(self, engine: tk.Engine, calls: int) -> None:
        if self.stream is not None:
            torch.cuda.set_stream(self.stream)
        for call in range(calls):
            tokens, expected = self.cases[call % len(self.cases)]
            self.worst = torch.maximum(self.worst, (engine(tokens) - expected).abs().max())
        engine.check_errors()
        if self.stream is not None:
            self.stream.synchronize()


@dataclasses.dataclass(frozen=True)
class Outcome:
    #: The worst of all results, as a share of the largest expected value.
    error: float
    seconds: float
    #: What the warm-up added, and what the rest added to that.
    warming: Memory
    growth: Memory


def call_from_threads(model: Tagger, device: str, precision: str, calls: int) -> Outcome:
    engine = tk.compile(
        model, model.draw(2, 9), shapes=SHAPES, target=device, precision=precision, threads=1
    )
    clients = [Client(model, index, device) for index in range(THREADS)]
    together = threading.Barrier(THREADS)

    def serve(client: Client, count: int) -> None:
        together.wait()
        client.call(engine, count)

    with ThreadPoolExecutor(THREADS) as pool:
        cold = Memory.now(device)
        for _ in range(3):
            list(pool.map(serve, clients, [max(calls // THREADS // 30, 12)] * THREADS))
        warm, start = Memory.now(device), time.perf_counter()
        list(pool.map(serve, clients, [calls // THREADS] * THREADS))
        seconds, after = time.perf_counter() - start, Memory.now(device)
    errors = torch.stack([client.worst / client.scale for client in clients])
    return Outcome(float(errors.max()), seconds, warm - cold, after - warm)


def build_run_drop(model: Tagger, device: str, precision: str, rounds: int) -> Outcome:
    """From a file, so that what `torch.export` keeps does not count."""
    tokens = model.draw(3, 11)
    with torch.no_grad():
        expected = model(tokens)
    errors = []
    with tempfile.TemporaryDirectory() as folder:
        source, saved = Path(folder, "tagger.onnx"), Path(folder, "tagger.kiln")
        tk.export_onnx(model, source, (model.draw(2, 9),), shapes=SHAPES)

        def run(engine: tk.Engine) -> None:
            result = engine(tokens.to(device)).cpu()
            errors.append(float((result - expected).abs().max() / expected.abs().max()))

        def one_round() -> None:
            options = {"target": device, "precision": precision, "check": False, "threads": 1}
            engine = tk.compile(source, shapes=SHAPES, **options)
            run(engine)
            engine.save(saved)
            run(tk.load(saved, threads=1))

        cold = Memory.now(device)
        for _ in range(5):
            one_round()
        warm, start = Memory.now(device), time.perf_counter()
        for _ in range(rounds):
            one_round()
        seconds, after = time.perf_counter() - start, Memory.now(device)
    return Outcome(float(torch.tensor(errors).max()), seconds, warm - cold, after - warm)


def build_on_a_full_gpu(precision: str) -> str:
    """The error that it gives. Afterwards the same build must work."""
    model = Tagger(4_000_000).eval()
    tokens = model.draw(2, 9)
    program = torch.export.export(model, (tokens,))
    torch.cuda.empty_cache()
    ballast = torch.empty(torch.cuda.mem_get_info()[0] - 2**28, dtype=torch.uint8, device="cuda")
    try:
        tk.compile(program, target="cuda", precision=precision, check=False)
    except tk.DeviceError as error:
        message = str(error)
    else:
        raise AssertionError("the weights were to be too large for what is left of the GPU")
    del ballast
    torch.cuda.empty_cache()
    result = tk.compile(program, target="cuda", precision=precision, check=False)(tokens.cuda())
    expected = model(tokens).detach()
    assert (result.cpu() - expected).abs().max() <= BOUNDS[precision] * expected.abs().max()
    return message


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--precision", choices=list(BOUNDS), default="fp32")
    parser.add_argument("--calls", type=int, default=100_000)
    parser.add_argument("--rounds", type=int, default=200)
    options = parser.parse_args()
    torch.manual_seed(0)
    torch.set_num_threads(1)

    case = options.device, options.precision
    outcomes = {}
    if options.calls:
        name = f"{options.calls:,} calls from {THREADS} threads, 256 MB of weights"
        outcomes[name] = call_from_threads(Tagger(1_000_000).eval(), *case, options.calls)
    if options.rounds:
        name = f"{options.rounds} rounds of build, run, save, load, run and drop, 2.6 MB of weights"
        outcomes[name] = build_run_drop(Tagger(10_000).eval(), *case, options.rounds)

    def megabytes(memory: Memory) -> str:
        return " / ".join(f"{count / 1e6:.2f}" for count in dataclasses.astuple(memory))

    kinds = "heap / resident / device, MB"
    print_table(
        ["", "Worst error", "Seconds", f"Warm-up adds {kinds}", f"The rest adds {kinds}"],
        [
            [name, f"{o.error:.1e}", f"{o.seconds:.1f}", megabytes(o.warming), megabytes(o.growth)]
            for name, o in outcomes.items()
        ],
    )
    if options.device == "cuda":
        print("On a full GPU:", build_on_a_full_gpu(options.precision))
    slack = 8e6  # 80 bytes a call, or 40 kB a round.
    return int(
        not all(
            o.error <= BOUNDS[options.precision] and max(o.growth.heap, o.growth.device) < slack
            for o in outcomes.values()
        )
    )


if __name__ == "__main__":
    sys.exit(main())
