"""The public headers, their examples and the C++ layer, under each compiler."""
import os
import re
import signal

import pytest

from harness import BUILD, PROGRAMS, ROOT, build, record, run

INCLUDE = ROOT / "src/include"
EXAMPLES = [header for header in sorted(INCLUDE.glob("panoheap/*"))
            if header.stem not in ("bump", "slots", "engine")]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror", f"-I{INCLUDE}"]
LIBRARY = [f"-L{BUILD}", "-lpanoheap-engine", f"-Wl,-rpath,{BUILD}"]
BARE = ["-fno-exceptions", "-fno-rtti"]
# Debian's libc++-dev cannot be installed beside libunwind-dev.
LLVM = os.environ.get("PANOHEAP_TEST_LIBCXX")
LIBCXX = pytest.param(
    ["clang++", "-std=c++20", "-nostdinc++", "-nostdlib++", f"-isystem{LLVM}/include/c++/v1",
     f"-L{LLVM}/lib", f"-Wl,-rpath,{LLVM}/lib,--disable-new-dtags", "-lc++"], id="libc++",
    marks=pytest.mark.skipif(not LLVM, reason="PANOHEAP_TEST_LIBCXX is not set"))


def compile_with(compiler, source, output, *flags):
    run(compiler[0], source, *compiler[1:], *STRICT, *flags, *LIBRARY, "-o", output)
    return output


@pytest.mark.parametrize("compiler, language, standard", [
    ("gcc", "c", "c99"), ("g++", "c++", "c++11"), ("clang", "c", "c11"),
    ("clang++", "c++", "c++20")])
def test_every_header_compiles_alone(compiler, language, standard, tmp_path):
    sources = []
    for header in INCLUDE.glob("panoheap/*.h"):
        sources.append(tmp_path / f"{header.stem}.txt")
        sources[-1].write_text(f"#include <panoheap/{header.name}>\n" * 2)
    run(compiler, f"-std={standard}", "-fsyntax-only", *STRICT, "-Wconversion", "-x", language,
        *sources)


def test_an_older_standard_is_told_what_it_needs():
    done = run("g++", "-std=c++14", "-E", *STRICT, INCLUDE / "panoheap/pool.hpp", status=1)
    assert "need -std=c++17 or later" in done.stderr


def test_a_container_without_an_arena_does_not_compile(tmp_path):
    source = tmp_path / "game.cpp"
    source.write_text("#include <panoheap/allocator.hpp>\n#include <vector>\n"
                      "int main() { std::vector<int, ph::allocator<int>> numbers(3); }\n")
    done = run("g++", "-std=c++17", "-c", *STRICT, source, cwd=tmp_path, status=1)
    assert "give the container an arena" in done.stderr


def example_in(header):
    """As a program, without its includes."""
    code = "\n".join(re.findall(r"^ \*     (.*)", header.read_text().split("*/")[0], re.M))
    assert len(re.findall("ph_|ph::", code)) >= 2
    return code if "int main" in code else f"int main(void) {{\n{code}\n}}"


def includes(*names):
    return "".join(f"#include <{name}>\n" for name in ("assert.h", "stdio.h", "stdlib.h", *names))


@pytest.mark.parametrize("header", [header for header in EXAMPLES if header.suffix == ".h"],
                         ids=lambda path: path.name)
def test_example_in_header_runs_as_c99(header, tmp_path):
    needs = "heap" if header.stem in ("allocator", "adapters", "budget", "locked") else header.stem
    source = tmp_path / "example.c"
    source.write_text(includes(f"panoheap/{header.name}", f"panoheap/{needs}.h") +
                      example_in(header) + "\n")
    malloc = ["-lpanoheap-malloc"] * (header.stem == "malloc")
    run(compile_with(["gcc", "-std=c99"], source, tmp_path / "example", *malloc))


@pytest.mark.parametrize("compiler", [
    ["clang", "-std=c11"], ["g++", "-std=c++11"], ["g++", "-std=c++17", "-O2"],
    ["g++", "-std=c++23"], ["clang++", "-std=c++17"], ["clang++", "-std=c++20"], LIBCXX],
    ids=" ".join)
def test_every_example_runs(compiler, tmp_path):
    """In one program, since the standard headers take most of the time."""
    has_layer = not compiler[1].endswith("11")
    names = {f"example_{header.name.replace('.', '_')}": header for header in EXAMPLES
             if has_layer or header.suffix == ".h"}
    text = includes("panoheap/engine.h", "panoheap/malloc.h")
    if has_layer:
        text += includes("panoheap/engine.hpp", "algorithm", "memory", "string", "vector")
    for name, header in names.items():
        text += example_in(header).replace("int main", f"static int {name}")[:-1] + "return 0; }\n"
    source = tmp_path / ("examples.cpp" if "++" in compiler[0] else "examples.c")
    source.write_text(f"{text}int main(void) {{ return {'() || '.join(names)}(); }}\n")
    run(compile_with(compiler, source, tmp_path / "examples", "-lpanoheap-malloc"))


@pytest.mark.parametrize("name", ["typed_pool", "containers"])
@pytest.mark.parametrize("compiler", [
    ["g++", "-std=c++17", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"],
    ["clang++", "-std=c++20", *BARE], LIBCXX], ids=["g++ sanitized", "clang++ bare", None])
def test_the_layer_keeps_its_promises(compiler, name, tmp_path):
    program = compile_with(compiler, PROGRAMS / f"engine/{name}.cpp", tmp_path / name,
                           "-Wconversion")
    assert run(program, env={"ASAN_OPTIONS": "detect_leaks=0"}).stdout == "passed\n"


def test_resources_of_a_plugin_and_its_host_compare_equal_without_rtti(tmp_path):
    source, flags = PROGRAMS / "engine/two_resources.cpp", ["-O2", "-fvisibility=hidden", *BARE]
    plugin = compile_with(["clang++", "-std=c++17"], source, tmp_path / "plugin.so", *flags,
                          "-shared", "-fPIC")
    host = compile_with(["g++", "-std=c++17"], source, tmp_path / "host", *flags)
    assert run(host, plugin).stdout == "same heap: 1 1, another: 0 0\n"


@pytest.fixture(scope="module")
def running_out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("running_out")
    return [build("engine/running_out.cpp", folder, "-O0", *STRICT, *LIBRARY, *flags, name=name)
            for name, flags in (("throws", []), ("aborts", BARE))]


@pytest.mark.parametrize("how, arena, message", [
    ("allocator", "level", "arena level has no room for 8000 bytes"),
    ("resource", "level", "arena level has no room for 5000 bytes"),
    ("pool", "sparks", "arena sparks has no room for 24 bytes"),
    ("region", "sparks", "arena sparks has no room for 44 bytes"),
    ("overflow", "level", "the size of an array overflows")])
def test_running_out_throws_or_aborts_with_the_arena_and_size(running_out, how, arena, message):
    throws, aborts = running_out
    assert run(throws, how).stdout == \
        ("std::bad_array_new_length" if how == "overflow" else message) + "\n"
    assert run(aborts, how, status=-signal.SIGABRT).stderr == \
        f"panoheap: {arena}: {message} (frame 1)\n"
    assert run(aborts, how, "handler", status=-signal.SIGABRT).stderr == f"handled: {message}\n"


def test_running_out_allocates_only_what_any_throw_does(running_out, tmp_path):
    trace = record(tmp_path, running_out[0], "allocator")
    assert trace.total("calls", "run_out") == trace.total("calls", "__cxa_allocate_exception") == 1


def test_running_out_without_exceptions_is_in_the_trace(running_out, tmp_path):
    fault, = record(tmp_path, running_out[1], "pool", status=None).json("faults")["faults"]
    assert (fault["arena"], fault["message"]) == ("sparks", "arena sparks has no room for 24 bytes")


@pytest.mark.parametrize("flags", ["-g", "-g0"])
def test_what_a_pool_ends_with_is_blamed_on_the_game(flags, tmp_path):
    game = build("engine/left_in_pool.cpp", tmp_path, "-O0", flags, *LIBRARY)
    trace = record(tmp_path, game)
    assert trace.recording.stdout == "5 destructed\n"
    assert {site["arena"]: (site["blocks"], next(
        place["function"] for place in site["stack"] if not place.get("wrapper")).split("(")[0])
        for site in trace.json("leaks")["ended_arena_sites"]} == \
        {"enemies": (3, "spawn"), "heap": (1, "forget")}


def test_the_layer_does_not_keep_a_plugin_loaded(tmp_path):
    """dlclose leaves a library alone that has a unique symbol, such as an inline variable."""
    plugin = build("engine/running_out.cpp", tmp_path, "-O0", "-shared", "-fPIC")
    symbols = run("nm", "-DC", plugin).stdout
    assert " W ph::pool<" in symbols and not re.findall(r" u .*ph::.*", symbols)
