"""The installed package, moved to another place and used with nothing of the checkout or the toolchain."""

import os
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import onnx.parser
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WARPWELD_BUILD", ROOT / "build"))
CMAKE = Path(shutil.which("cmake"))
TOOLCHAIN = CMAKE.parent.parent
# `./dev` puts the environment of tools/environments/libraries.txt last.
LIBRARIES = Path(os.environ["CMAKE_PREFIX_PATH"].split(":")[-1])
SYSTEM = {"libc", "libm", "libdl", "librt", "libpthread", "libstdc++", "libgcc_s", "ld-linux-x86-64"}


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def stem(path):
    return Path(path).name.partition(".so")[0]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    for component in ("runtime", "small_runtime", "development"):
        run(CMAKE, "--install", BUILD, "--prefix", folder / "first", "--component", component)
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture
def plain(tmp_path):
    return {"PATH": "/usr/bin:/bin", "XDG_CACHE_HOME": str(tmp_path / "cache")}


def build(source, folder, environment, *settings):
    shutil.copytree(source, folder / "source")
    ninja = f"-DCMAKE_MAKE_PROGRAM={shutil.which('ninja')}"
    run(CMAKE, "-S", "source", "-B", "build", "-GNinja", ninja, *settings, cwd=folder, env=environment)
    run(CMAKE, "--build", "build", "--parallel", "2", cwd=folder, env=environment)
    return folder / "build"


def test_the_examples_build_with_the_systems_compiler(prefix, tmp_path, plain):
    compiler = shutil.which("g++", path=plain["PATH"])
    assert compiler, "this test needs the system's g++"
    settings = (f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_CXX_COMPILER={compiler}")
    built = build(ROOT / "examples", tmp_path, plain, *settings)
    assert re.search(r"100% tests passed.* out of 4", run(CMAKE.with_name("ctest"), cwd=built, env=plain))
    libraries = {stem(path) for path in re.findall(r"=> (/.*) \(", run("ldd", built / "warpweld-deploy"))}
    assert libraries - SYSTEM == {"libwarpweld_runtime"}


def test_a_process_keeps_its_own_protobuf_onnx_and_llvm(prefix, tmp_path, plain):
    settings = (f"-DCMAKE_PREFIX_PATH={prefix};{TOOLCHAIN}", "-DCMAKE_CXX_COMPILER=clang++")
    built = build(ROOT / "test/install/neighbours", tmp_path, os.environ, *settings)
    trace = {"LD_BIND_NOW": "1", "LD_DEBUG": "bindings", "LD_DEBUG_OUTPUT": str(tmp_path / "bindings")}
    printed = run(built / "neighbours", env=plain | trace)
    assert printed == "1.22474\nrefused, with 0 exceptions in flight\nours\n"

    text = "".join(file.read_text() for file in tmp_path.glob("bindings.*"))
    bindings = re.findall(r"binding file (.*) \[0\] to (.*) \[0\]: \w+ symbol `(.*)'", text)
    assert any(stem(user) == "libwarpweld" and "onnx" in stem(owner) for user, owner, _ in bindings)
    crossing = {
        symbol
        for user, owner, symbol in bindings
        if stem(user).startswith("libwarpweld") != stem(owner).startswith("libwarpweld")
        and re.search("protobuf|onnx|absl|llvm|mlir", symbol, re.IGNORECASE)
        and not symbol.startswith("_ZN8warpweld")
    }
    assert crossing == set()


def test_nothing_refers_to_the_toolchain_or_a_new_libstdcxx(prefix):
    for file in [prefix / "bin/warpweld", *prefix.glob("lib/**/*.so.*")]:
        dynamic = run("llvm-readelf", "--dynamic", "--version-info", file)
        assert re.findall(r"r(?:un)?path: \[(?!\$ORIGIN)", dynamic) == []
        assert all(int(number) <= 30 for number in re.findall(r"GLIBCXX_3\.4\.(\d+)", dynamic))
        needed = {stem(name) for name in re.findall(r"Shared library: \[(.*)\]", dynamic)}
        assert all(name.startswith("libwarpweld") for name in needed - SYSTEM)


def exports_of(library):
    """The last part of each function's name."""
    symbols = run("llvm-nm", "--dynamic", "--defined-only", "--just-symbol-name", library)
    in_cxx = re.findall(r"^(.*)@@WARPWELD_CXX_", symbols, re.MULTILINE)
    assert len(in_cxx) + symbols.count("@@WARPWELD_C\n") == len(symbols.split())
    lines = run("llvm-cxxfilt", *in_cxx)
    functions = [
        line for line in lines.splitlines() if not re.search(r" for warpweld::Error$|::operator=\(", line)
    ]
    matches = {
        name: re.match(r"warpweld::(?:[A-Z]\w+::)?~?(operator\[\]|\w+)[\[(]", name) for name in functions
    }
    assert [name for name, match in matches.items() if not match] == []
    return {match[1] for match in matches.values()}


def functions_of(prefix, *headers):
    """Those that the headers declare without a body, and all that they mention."""
    text = re.sub(r"//.*", "", "".join((prefix / "include/warpweld" / name).read_text() for name in headers))
    declared = re.findall(
        r"^ {0,2}(?!return)[\w:][^(){};=]* (operator\[\]|\w+)\([^;]*?\)(?: const)?(;| ?[:{])", text, re.M
    )
    return {name for name, end in declared if end == ";"}, set(re.findall(r"(operator\[\]|\w+)\(", text))


def test_the_library_exports_the_public_api_and_no_more(prefix):
    declared, mentioned = functions_of(prefix, *(file.name for file in prefix.glob("include/warpweld/*.hpp")))
    assert (
        {"compile", "load", "operator[]"}
        <= declared
        <= exports_of(prefix / "lib/libwarpweld.so")
        <= mentioned
    )


def test_the_c_abi_keeps_its_symbols_and_file_names(prefix):
    text = re.sub("#.*", "", (ROOT / "test/install/c_symbols.txt").read_text())
    runtime, compiler = (set(part.split()) for part in re.split(r"\[\w+\]", text)[1:])
    declared = set(re.findall(r"(warpweld_\w+)\(", (prefix / "include/warpweld/warpweld.h").read_text()))
    assert declared == {name for name in runtime | compiler if name.startswith("warpweld_")}
    for library, expected in (
        ("libwarpweld_runtime.so.0.1", runtime),
        ("libwarpweld.so.0.1", runtime | compiler),
    ):
        symbols = run(
            "llvm-nm", "--dynamic", "--defined-only", "--just-symbol-name", prefix / "lib" / library
        )
        in_c = {symbol for symbol in symbols.split() if not symbol.startswith("_Z")}
        assert in_c == {f"{name}@@WARPWELD_C" for name in expected}


def test_the_c_api_works_through_pkg_config(prefix, tmp_path, plain):
    """HIP's emulator compiles with the toolchain's hiprtc and clang."""
    for package, defines in (("warpweld", []), ("warpweld_runtime", ["-DRUNTIME_ONLY"])):
        search = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
        flags = shlex.split(run("pkgconf", "--cflags", "--libs", package, env=search))
        strict = ["-std=c11", "-Wall", "-Wextra", "-Wpedantic", "-Werror", *defines]
        run(
            "gcc",
            *strict,
            ROOT / "test/install/c_api.c",
            *flags,
            f"-Wl,-rpath,{prefix}/lib",
            cwd=tmp_path,
            env=plain,
        )
        vendors = {"PATH": os.environ["PATH"], "WARPWELD_GPU_LIBRARIES": str(TOOLCHAIN / "lib")}
        assert re.fullmatch(r"\d+\.\d+\.\d+\n", run("./a.out", cwd=tmp_path, env=plain | vendors))


def test_the_provider_works_in_the_oldest_onnx_runtime_without_python(prefix, tmp_path, plain):
    text = """<ir_version: 10, opset_import: ["" : 20]>
        g (float[n] x) => (float[n] y) { a = Relu(x) y = Sub(x, a) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    headers, library = LIBRARIES / "include/onnxruntime/core/session", LIBRARIES / "lib/libonnxruntime.so"
    flags = ["-std=c++20", f"-I{headers}", library, f"-Wl,-rpath,{library.parent}"]
    run("clang++", ROOT / "test/install/provider_host.cpp", *flags, cwd=tmp_path)
    quiet = plain | {"ORT_DISABLE_TELEMETRY": "1"}
    assert (
        run("./a.out", prefix / "lib/libwarpweld.so.0.1", "model.onnx", cwd=tmp_path, env=quiet) == "0 -2 0\n"
    )


def test_the_runtime_is_small_and_has_no_compiler(prefix):
    library = prefix / "lib/libwarpweld_runtime.so"
    declared, mentioned = functions_of(
        prefix,
        "device_memory.hpp",
        "dlpack.hpp",
        "hosting.hpp",
        "program.hpp",
        "stop.hpp",
        "stream.hpp",
        "tensor.hpp",
    )
    assert declared | {"version"} <= exports_of(library) <= mentioned | {"version"}
    assert library.stat().st_size < 2_000_000
    assert not re.search(rb"4llvm|4mlir|8protobuf|4onnx", library.read_bytes())


@pytest.mark.parametrize("order", ["import onnx; load()", "load(); import onnx"])
def test_another_copy_of_onnx_may_make_its_symbols_global(prefix, tmp_path, order):
    """The Python on PATH has ONNX's wheel, which is built on another protobuf than ours."""
    script = f"""
import ctypes, os, sys, numpy
sys.setdlopenflags(os.RTLD_GLOBAL | os.RTLD_NOW)
def load():
    ctypes.CDLL(sys.argv[1], os.RTLD_GLOBAL)
{order}
import onnx.parser, warpweld
header = '<ir_version: 10, opset_import: ["" : 20]>'
model = onnx.parser.parse_model(header + 'g (float x) => (float y) {{ y = Neg(x) }}')
onnx.checker.check_model(model, True)
print(warpweld.compile(model, cache=False).run([numpy.float32(2)])["y"])
"""
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    assert (
        run("python", "-c", script, prefix / "lib/libwarpweld.so", env=environment, cwd=tmp_path) == "-2.0\n"
    )
