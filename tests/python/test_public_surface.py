"""Programs that were written against a release must go on working.

data/public_surface.txt has a line for each public name, parameter, command and option. Lines are
added by running this file, and are never changed or removed.
"""

import dataclasses
import enum
import importlib
import inspect
import re
from pathlib import Path

from test_cli import tensorkiln

PINNED = Path(__file__).parent / "data" / "public_surface.txt"
MODULES = ("", ".testing", ".torch2trt", ".onnx_backend", ".ray")


def parameter_lines(path, function):
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        is_positional = each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        is_plain = isinstance(each.default, bool | int | float | str | tuple | None)
        default = "" if each.default is each.empty else f"={each.default!r}" if is_plain else "=..."
        if each.name != "self" and not each.name.startswith("_"):
            yield f"{path}({f'{place}: ' * is_positional}{stars}{each.name}{default})"


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("tensorkiln")


def class_lines(path, kind):
    if issubclass(kind, BaseException):
        yield from (f"{path} is {base.__name__}" for base in kind.__mro__[1:-3])
        return
    if dataclasses.is_dataclass(kind):
        names = (field.name for field in dataclasses.fields(kind))
        yield from (f"{path}.{name}" for name in names if not name.startswith("_"))
    members = {}
    for base in filter(is_ours, reversed(kind.__mro__)):
        members |= vars(base)
        # What a constructor sets is listed in the class's docstring.
        attributes = (base.__doc__ or "").partition("Attributes:")[2]
        yield from (f"{path}.{name}" for name in re.findall(r"^ +(\w+):", attributes, re.MULTILINE))
    # Users get results and engines from functions, and never construct them.
    is_constructed = kind.__name__ in (
        "Dim",
        "Launch",
        "Sample",
        "ImageFolder",
        "Case",
        "TRTModule",
    )
    for name in members:
        if (
            not name.startswith("_")
            or name == "__call__"
            or (name == "__init__" and is_constructed)
        ):
            member = None if issubclass(kind, enum.Enum) else getattr(kind, name)
            yield from lines_of(f"{path}.{name}", member)


def lines_of(path, thing):
    yield path
    if is_ours(thing) and inspect.isclass(thing):
        yield from class_lines(path, thing)
    elif is_ours(thing) and inspect.isroutine(thing):
        yield from parameter_lines(path, thing)


def python_lines():
    for suffix in MODULES:
        module = importlib.import_module(f"tensorkiln{suffix}")
        for name in module.__all__:
            yield from lines_of(f"tk{suffix}.{name}", getattr(module, name))
    yield from class_lines(
        "a converter's graph", importlib.import_module("tensorkiln._graph").Graph
    )


def command_lines():
    overview = tensorkiln("--help").stdout
    for command in ["", *re.findall(r"^  (\w+)", overview.partition("Subcommands:")[2], re.M)]:
        path = f"tensorkiln {command}".strip()
        usage = tensorkiln(*path.split()[1:], "--help").stdout.partition("Subcommands:")[0]
        positionals = usage.partition("Positionals:")[2].partition("Options:")[0]
        for place, name in enumerate(re.findall(r"^  (\w+)", positionals, re.M)):
            yield f"{path} {place}: {name}"
        for names, rest in re.findall(r"^  (-\S+)(.*)", usage, re.M):
            required = " (required)" * ("REQUIRED" in rest)
            choices = "".join(re.findall(r"TEXT:\{(.*?)\}", rest)).split(",")
            for name in re.findall(r"--?[\w-]+", names):
                yield from (f"{path} {name} {choice}".strip() + required for choice in choices)


def surface():
    return {*python_lines(), *command_lines()}


def test_nothing_public_is_lost_changed_or_added_unnoticed():
    pinned, present = set(PINNED.read_text().splitlines()), surface()
    assert sorted(pinned - present) == [], "these break users' programs"
    assert sorted(present - pinned) == [], f"if these are meant to be public, run {__file__}"


if __name__ == "__main__":
    earlier = PINNED.read_text().splitlines() if PINNED.exists() else []
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*earlier, *surface()})))
