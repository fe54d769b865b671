"""A build shows its progress on a terminal, and leaves nothing of it there or in a log."""

import contextlib
import fcntl
import os
import pty
import re
import struct
import subprocess
import sys
import termios
from concurrent.futures import ThreadPoolExecutor

import onnx
import pytest
import torch
from onnx_models import parse
from test_cli import PROGRAMS, tensorkiln

import tensorkiln as tk

ERASE = "\x1b[K"


@pytest.fixture(autouse=True)
def _at_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TENSORKILN_PROGRESS", "0")
    monkeypatch.setenv("TERM", "xterm")
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Exp(x) }"), "net.onnx")


def written_to_terminal(work, columns=80):
    """`work` gets the terminal as a file."""
    screen, device = pty.openpty()
    fcntl.ioctl(device, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))

    def read():
        data = b""
        with contextlib.suppress(OSError):  # The other end has been closed.
            while more := os.read(screen, 4096):
                data += more
        os.close(screen)
        return data.decode()

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        with open(device, "w", buffering=1) as terminal:
            work(terminal)
        return reading.result()


def left_on_screen(written):
    return [line.rpartition("\r")[2].replace(ERASE, "") for line in written.split("\r\n")]


def stages(written):
    return set(re.findall(r"\rTensorKiln \d+:\d\d  ([a-z]+)", written))


def build(*options, **terminal):
    arguments = [PROGRAMS / "tensorkiln", "build", "net.onnx", "-o", "net.kiln", *options]
    return written_to_terminal(
        lambda file: subprocess.run(arguments, stdout=file, stderr=file, check=False), **terminal
    )


def test_the_command_shows_its_stages_and_erases_them():
    written = build()
    assert stages(written) >= {"reading", "optimizing", "planning", "preparing", "checking"}
    assert re.search(r"\[[# ]{24}\] \d+ of \d+", written)
    piped = tensorkiln("build", "net.onnx", "-o", "net.kiln")
    assert piped.stderr == ""
    assert left_on_screen(written) == piped.stdout.split("\n")


def test_records_and_errors_have_lines_of_their_own():
    for options, status in ((["-vv"], 0), (["--shape", "z=3"], 1)):
        written = build(*options)
        piped = tensorkiln("build", "net.onnx", "-o", "net.kiln", *options, status=status)
        assert stages(written)
        assert piped.stderr
        shown = left_on_screen(written)
        assert len(shown) == len((piped.stderr + piped.stdout).split("\n"))
        assert not any(re.match(r"TensorKiln \d+:\d\d", line) for line in shown)


def test_the_line_never_wraps():
    assert max(map(len, re.findall(r"\r([^\r\x1b]*)\x1b", build(columns=30)))) == 29


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("TENSORKILN_PROGRESS", "off"),
        ("TENSORKILN_PROGRESS", "3600"),
        ("TENSORKILN_LOG", "error"),
        ("TERM", "dumb"),
    ],
)
def test_it_can_be_silenced(name, value, monkeypatch):
    monkeypatch.setenv(name, value)
    assert build().startswith("wrote net.kiln")


def test_a_bad_setting_is_named(monkeypatch):
    monkeypatch.setenv("TENSORKILN_PROGRESS", "soon")
    assert "TENSORKILN_PROGRESS must be off or a number" in build()


def test_python_shows_the_capture_too(monkeypatch, capfd):
    def compile_on(terminal, model=torch.exp):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", terminal)
            tk.compile(model, torch.ones(2), target="cpu")

    def fail_on(terminal):
        with pytest.raises(tk.Error):
            compile_on(terminal, lambda x: x @ torch.ones(3))

    assert left_on_screen(written_to_terminal(fail_on))[-1] == ""
    written = written_to_terminal(compile_on)
    assert stages(written) >= {"capturing", "converting", "optimizing", "checking"}
    assert left_on_screen(written) == [""]

    capfd.readouterr()
    compile_on(sys.stderr)
    assert capfd.readouterr() == ("", "")
