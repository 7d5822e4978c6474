"""Runs the commands and the code of the README and the docs, and follows their links.

A page's commands run in order in one folder, then its Python blocks as one script, then its C++ blocks.
"""

import re
import shlex
import subprocess
import sys

import pytest
from pages import PAGES, ROOT, anchors, blocks, commands, links

# These install, build or test, or need another machine. Of them, only the names in the tree are checked.
NOT_RUN = re.compile(
    r"(\./dev|\./check-gpu|\.ci/run|build\S*/bin/\S+|pip|python3?|cmake|cc|cp|git|cd|tar|ffmpeg)( |$)"
)
# Its C++ is Warpweld's inside, not its API.
INTERNAL_PAGES = ("docs/adding-an-operator.md",)

# What a C++ block may use without declaring it. A block for a GPU is compiled, but not run.
CPP_START = """
#include <iostream>
#include <warpweld/warpweld.hpp>
using warpweld::NamedTensors;
std::vector<float> memory(3 * 500 * 500);
float* pixels = memory.data();
int64_t h, w, pitch;
void* stream;
DLManagedTensorVersioned* fromTheFramework;
int main(int, char** words) {
  const std::string page = words[1];
  const auto model = warpweld::Model::load("flow.onnx");
  const auto program = warpweld::compile(model);
  const NamedTensors inputs = warpweld::makeInputs(model);
  const auto callersTensor = warpweld::Tensor::allocate(warpweld::DataType::F32, {3, 500, 500});
"""


def succeeds(command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"


def run_command(command):
    words = shlex.split(command)
    if NOT_RUN.match(command):
        if words[0] == "./dev":
            assert f"\n  {words[1]})" in (ROOT / "dev").read_text(), command
        assert all((ROOT / word).exists() for word in words if word.startswith(("examples/", "test/"))), (
            command
        )
    else:
        needs_gpu = re.match(r"warpweld (run|verify|bench) .*--target (cuda|hip)", command)
        succeeds(["bash", "-c", command + (" --emulate" if needs_gpu and "--emulate" not in words else "")])


def run_python(page):
    script = ""
    for block in blocks(page, "python"):
        script += "\n" * (block.line - 1 - script.count("\n")) + block.text
    if script:
        succeeds([sys.executable, "-c", f"exec(compile({script!r}, {page!r}, 'exec'))"])


@pytest.fixture(scope="session")
def cpp_blocks(request, tmp_path_factory):
    """One program, which runs the blocks of the page that it is given."""
    includes, body = "", ""
    for page in (page for page in PAGES if page not in INTERNAL_PAGES):
        for block in blocks(page, "cpp"):
            includes += "".join(re.findall(r"^#include.*\n", block.text, re.MULTILINE))
            runs = "false" if re.search("Target::(Cuda|Hip)", block.text) else f'page == "{page}"'
            code = re.sub(r"^#include.*", "", block.text, flags=re.MULTILINE)
            body += f'if ({runs}) {{\n#line {block.line} "{page}"\n{code}}}\n'
    program, library = tmp_path_factory.mktemp("cpp") / "blocks", request.config.getoption("--library")
    flags = ["-std=c++20", f"-I{ROOT}/include", library, f"-Wl,-rpath,{library.parent}", "-o", program]
    source = f"{includes}{CPP_START}{body}}}\n"
    succeeds([request.config.getoption("--compiler"), "-xc++", "-", "-xnone", *flags], input=source)
    return program


def has_code(page):
    return commands(page) or blocks(page, "python") or blocks(page, "cpp")


@pytest.mark.parametrize("page", list(filter(has_code, PAGES)))
def test_commands_and_code_run(page, folder, request):
    for command in commands(page):
        run_command(command)
    run_python(page)
    if blocks(page, "cpp") and page not in INTERNAL_PAGES:
        succeeds([request.getfixturevalue("cpp_blocks"), page])


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for link in links(page):
            path, _, anchor = link.partition("#")
            target = (ROOT / page).parent / path if path else ROOT / page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page}: {link}")
    assert not broken


def test_the_readme_leads_to_every_page():
    assert {page for page in PAGES if page.startswith("docs/")} <= set(links("README.md"))
