"""Runs the manual's snippets as they are written, page by page, and follows its links."""

import linecache
import os
import re
import shutil
import textwrap
from pathlib import Path

import pytest
import scenes
from checkout import BUILD, ROOT, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
# Those of deployment.md start Ray, and so run in tests/python/cluster_ray.py.
WITH_SNIPPETS = [
    page for page in PAGES if FENCE.search(page.read_text()) and page.name != "deployment.md"
]

# The beginnings of the commands that are not run here, and what covers them.
ELSEWHERE = {
    ("sudo apt-get", "pip install", "cmake"): "test_package.py",
    ("python record_mxnet.py",): "make test-mxnet",
}


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scene")
    return folder, scenes.write_files(folder)


def run_python(page, line, code, variables):
    name, code = f"{page.name}:{line}", textwrap.dedent(code)
    linecache.cache[name] = (len(code), None, code.splitlines(keepends=True), name)
    exec(compile(code, name, "exec"), variables)


def run_shell(code):
    variables = {**os.environ, "PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}"}
    for command in textwrap.dedent(code).replace("\\\n", "").splitlines():
        if command.startswith("make "):
            run("bash", "-c", command.replace("make", "make --dry-run", 1), cwd=ROOT)
        elif not any(command.startswith(each) for each in ELSEWHERE):
            run("bash", "-c", command, env=variables)


def check_native(language, code):
    """It compiles them. What is no plugin is a run of statements, which are also run."""
    command = ["cc"] if language == "c" else ["c++", "-std=c++20"]
    command += ["-Wall", "-Werror", f"-I{ROOT}/include", f"snippet.{language}"]
    if "_PLUGIN(" in code:
        Path(f"snippet.{language}").write_text(code)
        run(*command, "-fsyntax-only")
        return
    includes, statements = re.fullmatch(r"((?:#include.*\n)*)((?s:.*))", code).groups()
    Path("snippet.cpp").write_text(f"{includes}int main() {{{statements}}}")
    run(*command, f"-L{BUILD}", "-ltensorkiln", f"-Wl,-rpath,{BUILD}", "-o", "snippet")
    run("./snippet")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("page", WITH_SNIPPETS, ids=lambda page: page.name)
def test_the_snippets_run(page, scene):
    folder, model = scene
    shutil.copytree(folder, ".", dirs_exist_ok=True)
    text, variables = page.read_text(), scenes.variables(page.name, model)
    for match in FENCE.finditer(text):
        language, code = match.groups()
        if language == "python":
            run_python(page, text.count("\n", 0, match.start()) + 1, code, variables)
        elif language == "sh":
            run_shell(code)
        elif language in ("c", "cpp"):
            check_native(language, code)
        elif language == "cmake":
            assert code in (ROOT / "examples/CMakeLists.txt").read_text()
        else:
            assert language in ("", "text", "json"), "these are output; others need a way to run"


def anchors(page):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


def links(page):
    prose = re.sub(r"`[^`]*`", "", FENCE.sub("", page.read_text()))
    return re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for path, anchor in links(page):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert {*PAGES[1:]} <= {ROOT / path for path, _ in links(PAGES[0])}


def test_the_readme_names_the_packages_that_a_build_needs():
    makefile = (ROOT / "Makefile").read_text().replace("\\\n", "")
    needed = {*re.search(r"^BUILD_PACKAGES := (.*)", makefile, re.MULTILINE)[1].split()}
    readme = PAGES[0].read_text().replace("\\\n", "")
    named = {*re.search(r"apt-get install (.*)", readme)[1].split()}
    # pip fetches the first two, and only the tests need the third.
    assert needed - named == {"cmake", "ninja-build", "libgtest-dev"}
