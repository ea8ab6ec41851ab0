"""A CMake project outside the checkout finds and uses an installation."""
import re
import shutil

import pytest

from harness import BUILD, PROGRAMS, ROOT, panoheap, record, run

VERSION = re.search(r"\d+\.\d+\.\d+", panoheap("--version").stdout)[0]


def install(folder, libdir="lib", includedir="include"):
    """Staged with DESTDIR, and then moved to a place that the build never heard of."""
    run("make", "-s", "-C", BUILD, "-o", "Makefile", "install-engine", "install-cmake",
        "install-solibPROGRAMS", "install-libLIBRARIES", "install-pkgincludeHEADERS",
        f"DESTDIR={folder}/stage", "prefix=/opt/x", f"libdir=/opt/x/{libdir}",
        f"includedir=/opt/x/{includedir}", env={"MAKEFLAGS": ""})
    return (folder / "stage/opt/x").rename(folder / "my games")


def test_a_project_builds_and_runs_with_every_target(tmp_path):
    prefix = install(tmp_path, "lib/" + run("gcc", "-print-multiarch").stdout.strip())
    source, built = shutil.copytree(PROGRAMS / "engine/cmake", tmp_path / "game"), tmp_path / "out"
    run("cmake", "-S", source, "-B", built, f"-DCMAKE_PREFIX_PATH={prefix}", "-Werror=dev",
        "-DCMAKE_EXE_LINKER_FLAGS=-Wl,--as-needed")
    run("cmake", "--build", built, env={"MAKEFLAGS": ""})

    def libraries(program):
        return re.findall(r"libpanoheap-(\w+)\S* => (.*)/lib/", run("ldd", built / program).stdout)

    assert libraries("game") == [("engine", str(prefix))]
    assert libraries("marked_on_malloc") == [("malloc", str(prefix))]
    assert libraries("game_static") == libraries("marked") == []
    assert run(built / "game_static").stdout == "3 bullets\n"
    arenas = record(tmp_path, built / "game").json("systems")["arenas"]
    assert [(arena["name"], arena["allocations"]) for arena in arenas] == [("bullets", 3)]
    assert record(tmp_path, built / "marked", name="marks.pht").recording.stdout == "recorded\n"
    assert run(built / "marked_on_malloc", env={"PANOHEAP_MALLOC_STATS": 1}).stderr


def find(folder, prefix, request="", *options):
    """Returns the folder of the headers, or else CMake's complaint."""
    (folder / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.13)
        project(game NONE)
        find_package(panoheap {request} REQUIRED)
        get_target_property(headers panoheap::marks INTERFACE_INCLUDE_DIRECTORIES)
        message("${{headers}}")""")
    shutil.rmtree(folder / "out", ignore_errors=True)
    return " ".join(run("cmake", "-S", folder, "-B", folder / "out", *options,
                        f"-DCMAKE_PREFIX_PATH={prefix}", "-DCMAKE_FIND_USE_CMAKE_SYSTEM_PATH=OFF",
                        "-DCMAKE_FIND_USE_SYSTEM_ENVIRONMENT_PATH=OFF",
                        f"-DCMAKE_MAKE_PROGRAM={shutil.which('make')}", status=None).stderr.split())


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    return install(tmp_path_factory.mktemp("cmake"))


def test_the_manuals_project_runs(prefix, tmp_path):
    blocks = dict(re.findall(r"^```(\w*)\n(.*?)^```", (ROOT / "docs/cpp.md").read_text(),
                             re.S | re.M))
    (tmp_path / "CMakeLists.txt").write_text(blocks["cmake"])
    (tmp_path / "game.cpp").write_text(blocks["cpp"])
    run("cmake", ".", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path, env={"CXX": "clang++"})
    run("cmake", "--build", tmp_path, env={"MAKEFLAGS": ""})
    assert run(tmp_path / "game").stdout == "1 visible\n2 visible\n3 visible\n"


@pytest.mark.parametrize("wanted, is_found", [
    ("", True), ("0.0.1", True), (VERSION, True), (f"{VERSION} EXACT", True),
    (f"0.0.1...{VERSION}", True), ("99", False), ("0.0.1 EXACT", False),
    (f"0.0.1...<{VERSION}", False), ("0.0.1...0.0.2", False)])
def test_versions(prefix, wanted, is_found, tmp_path):
    answer = find(tmp_path, prefix, wanted)
    assert answer == f"{prefix}/include" if is_found else f"version: {VERSION}" in answer


def test_a_32_bit_project_is_refused(prefix, tmp_path):
    assert "(64-bit)" in find(tmp_path, prefix, "", "-DCMAKE_SIZEOF_VOID_P=4")


def test_components(prefix, tmp_path):
    assert find(tmp_path, prefix, "COMPONENTS engine malloc OPTIONAL_COMPONENTS sound") == \
        f"{prefix}/include"
    assert "There is no component sound" in find(tmp_path, prefix, "COMPONENTS marks sound")


def test_it_is_found_through_a_link_to_its_libdir(prefix, tmp_path):
    (tmp_path / "lib").symlink_to(prefix / "lib")
    assert find(tmp_path, tmp_path) == f"{prefix}/include"


def test_headers_may_be_anywhere_and_a_missing_file_is_named(tmp_path):
    prefix = install(tmp_path, includedir="r&d/headers")
    assert find(tmp_path, prefix) == f"{prefix}/r&d/headers"
    (prefix / "lib/libpanoheap-engine.a").unlink()
    assert f"{prefix}/lib/libpanoheap-engine.a is missing" in find(tmp_path, prefix)
