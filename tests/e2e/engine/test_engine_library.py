"""libpanoheap-engine as a game meets it: linking, sanitizers and hot reload."""
import re
import shlex
import signal

import pytest

from harness import BUILD, ROOT, build, run

INCLUDE = ROOT / "src" / "include"
ALL_HEADERS = sorted((INCLUDE / "panoheap").iterdir())
HEADERS = [header for header in ALL_HEADERS if header.name != "malloc.h"]  # the drop-in's
STATIC = BUILD / "libpanoheap-engine.a"
SHARED = [f"-L{BUILD}", "-lpanoheap-engine", f"-Wl,-rpath,{BUILD}"]
SOURCES = sorted([*ROOT.glob("src/alloc/*.c"), *ROOT.glob("src/engine/*.c")])
INSIDE = ["-O1", "-g", "-D_GNU_SOURCE", f"-I{ROOT}/src", f"-I{INCLUDE}"]
CHECKED = ["stack", "frame", "double-frame", "frame-blocks", "pool", "bins", "heap", "reloc",
           "moved", "columns"]


def symbols(*arguments):
    rows = (row.split() for row in run("nm", "--defined-only", *arguments).stdout.splitlines())
    return [(row[1], row[2].split("@")[0]) for row in rows if len(row) == 3 and row[1] != "A"]


def test_shared_library_exports_what_the_headers_declare_and_needs_only_libc():
    prototype = re.compile(r"^(?!static|typedef|PH_)\w[^(\n]*\b(ph_\w+)\(", re.M)
    declared = {name for header in HEADERS for name in prototype.findall(header.read_text())}
    assert {name for _, name in symbols("-D", BUILD / "libpanoheap-engine.so")} == declared
    dynamic = run("readelf", "-d", BUILD / "libpanoheap-engine.so").stdout
    assert re.findall(r"\((?:NEEDED|SONAME)\).*\[(.*)\]", dynamic) == \
        ["libc.so.6", "libpanoheap-engine.so.0"]


def test_library_has_no_writable_global_and_never_calls_malloc():
    table = run("objdump", "-t", STATIC).stdout
    assert " O .data.rel.ro" in table
    assert not re.findall(r" (?:\.data(?!\.rel\.ro)|\.t?bss|\.tdata|\*COM\*)\S*\t0*[1-9a-f].*",
                          table)
    assert not re.findall(r"\*UND\*.* (?:malloc|calloc|realloc|free)$", table, re.M)
    assert all(name.startswith(("ph_", "phi_")) for _, name in symbols("-g", STATIC))


def test_installed_library_is_found_by_pkg_config(tmp_path):
    prefix = tmp_path / "my games"
    run("make", "-s", "-C", BUILD, "-o", "Makefile", "install-engine", "install-solibPROGRAMS",
        "install-libLIBRARIES", "install-pkgincludeHEADERS", f"prefix={prefix}",
        f"libdir={prefix}/lib", f"includedir={prefix}/include", "DESTDIR=",
        env={"MAKEFLAGS": ""})
    assert sorted(path.name for path in (prefix / "include/panoheap").iterdir()) == \
        [header.name for header in ALL_HEADERS]
    for static in ([], ["--static"]):
        flags = run("pkg-config", "--cflags", "--libs", *static, "panoheap-engine",
                    env={"PKG_CONFIG_PATH": prefix / "lib/pkgconfig"}).stdout
        run("gcc", *static, ROOT / "tests/programs/engine/misuse.c", *shlex.split(flags),
            cwd=prefix)
        assert ("libpanoheap-engine.so.0" in run("readelf", "-d", prefix / "a.out").stdout) != \
            bool(static)
        run(prefix / "a.out", "clean", env={"LD_LIBRARY_PATH": prefix / "lib"})


def test_lua_sdl_and_containers_run_on_it(tmp_path):
    done = run(build("engine/hosts.cpp", tmp_path, "-O0", *SHARED, "-llua5.4", "-lSDL2"))
    length = sum(i % 70 + len(str(i)) for i in range(1, 5001))
    assert done.stdout.splitlines() == [
        str(length), "false\tnot enough memory", "bad_alloc, and still 3", "0 bytes left"]


@pytest.mark.parametrize("library", [[STATIC, "-Wl,-Bsymbolic"], SHARED], ids=["static", "shared"])
def test_allocators_survive_a_reload(library, tmp_path):
    """Linked statically, the library's own code is unloaded along with the game's."""
    games = [build("engine/reload_game.c", tmp_path, "-O0", "-shared", "-fPIC",
                   f"-DVERSION={version}", *library, name=f"game{version}.so")
             for version in (1, 2)]
    host = build("engine/reload_host.c", tmp_path, "-D_GNU_SOURCE", *library)
    assert run(host, *games).stdout.splitlines() == [
        "level: 212 bytes, which is 62 over the budget of 150",
        "enemies: its hooks are in code that was unloaded; call ph_pool_bind",
        "version 2 destructs an enemy of version 1",
        "version 2 destructs an enemy of version 2",
        "forgotten: its hooks are in code that was unloaded; call ph_modules_bind",
        "version 2 shuts down"]


def test_default_handler_names_the_fault_and_aborts():
    done = run(BUILD / "examples/battle/battle", "--debug", "--overrun", "--frames", 3,
               status=-signal.SIGABRT)
    assert re.fullmatch(r"panoheap: level data: a block of 14 bytes was written to past its end "
                        r"at 0x[0-9a-f]+ \(frame 4\)\n", done.stderr)


def test_asan_in_the_game_is_informed_by_a_plain_library(tmp_path):
    program = build("engine/misuse.c", tmp_path, "-O0", "-fsanitize=address", *SHARED)
    options = {"ASAN_OPTIONS": "symbolize=0:detect_leaks=0"}
    run(program, "clean", env=options)
    for allocator in CHECKED:
        for fault in ("overrun", "underrun", "stale"):
            done = run(program, fault, allocator, env=options, status=1)
            assert "use-after-poison" in done.stderr


@pytest.mark.parametrize("fault", ["clean", "overrun", "underrun", "stale"])
def test_valgrind_is_informed(fault, tmp_path):
    done = run("valgrind", build("engine/misuse.c", tmp_path, "-O0", STATIC), fault)
    assert f"ERROR SUMMARY: {0 if fault == 'clean' else len(CHECKED)} errors" in done.stderr
    if fault == "overrun":
        assert "0 bytes after a block of size 37 client-defined" in done.stderr


def test_model_runs_are_clean_under_asan_and_ubsan(tmp_path):
    sanitize = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    run("gcc", "-c", *INSIDE, *sanitize, "-O0", *SOURCES, cwd=tmp_path)
    run("gcc", "-c", *INSIDE, "-fsanitize=undefined", ROOT / "src/alloc/tlsf.c", cwd=tmp_path)
    for unit in ("test_every_allocator", "test_reloc"):
        program = build(ROOT / f"tests/unit/alloc/{unit}.c", tmp_path, *INSIDE, *sanitize, "-O0",
                        *tmp_path.glob("*.o"), "-lcmocka")
        run(program, env={"ASAN_OPTIONS": "detect_leaks=0"})


def test_threaded_parts_and_the_game_are_clean_under_tsan(tmp_path):
    flags = [*INSIDE, "-O0", "-fsanitize=thread"]
    run("gcc", "-c", *flags, *SOURCES, cwd=tmp_path)
    objects = list(tmp_path.glob("*.o"))
    program = build("engine/threads.c", tmp_path, *flags, *objects)
    options = {"TSAN_OPTIONS": "halt_on_error=1:atexit_sleep_ms=0"}
    for mode in ("normal", "debug"):
        assert run(program, mode, env=options).stdout == "12000 blocks, 0 bytes left\n"
    assert "ThreadSanitizer" in run(program, "race", env=options, status=None).stderr

    run("gcc", *flags, *ROOT.glob("examples/battle/*.c"), *objects, "-o", "battle", cwd=tmp_path)
    run(tmp_path / "battle", "--frames", 40, env=options)
