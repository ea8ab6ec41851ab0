"""What scripts/package wrote, tried as its users would. Run with `scripts/test --packages`."""
import json
import os
import re
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import BUILD, ROOT, Trace, build, run
from steam import Steam

pytestmark = pytest.mark.skipif(not os.environ.get("PANOHEAP_TEST_PACKAGES"),
                                reason="run with scripts/test --packages")

DIST = BUILD / "dist"
ROOTS = Path(os.environ.get("PANOHEAP_ROOTS", "/var/cache/panoheap"))
SLOW_S = 3600
NOBODY = 65534
AS_NOBODY = "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"
FOR_LOVE = "love", "xvfb", "libgl1-mesa-dri", "iproute2"
AWKWARD = "my tools: 100%"


def only(pattern):
    [path] = DIST.glob(pattern)
    return path


def unpack_portable(folder):
    """It belongs to root, so for the user who runs it, it is read-only."""
    folder.mkdir()
    run("tar", "-C", folder, "--strip-components=1", "-xf", only("panoheap-*-linux-*.tar.xz"))
    return folder


class Debian:
    def __init__(self, release, roots=ROOTS):
        self.release, self.roots, self.folder = release, roots, roots / release

    def run(self, *command):
        return run(ROOT / "scripts/on-debian", "--bare", self.release, *command, timeout=SLOW_S,
                   env={"PANOHEAP_ROOTS": self.roots})

    def install(self, *packages):
        self.run("sh", "-c", 'apt-get install --download-only -qqy --no-install-recommends "$@" || '
                 "apt-get update -qq; DEBIAN_FRONTEND=noninteractive "
                 'apt-get install -qqy --no-install-recommends "$@"', "sh", *packages)

    def inside(self, path):
        return "/" / path.relative_to(self.folder)

    @contextmanager
    def home(self):
        with tempfile.TemporaryDirectory(dir=self.folder / "tmp") as name:
            os.chown(name, NOBODY, NOBODY)
            yield Path(name)

    def use_on_love(self, home, program):
        self.run(*AS_NOBODY, "env", f"--chdir={self.inside(home)}", f"HOME={self.inside(home)}",
                 "/usr/src/panoheap/tests/games/use-on-love", program)
        summary, both, peak = (json.loads((home / f"{name}.json").read_text())
                               for name in ("summary", "both", "peak"))
        check_love(summary, peak)
        assert both["stacks_compared"] > 1000 and both["stacks_differing"] == 0
        assert "ld.so" not in (home / "record.log").read_text()
        assert "<html" in (home / "view-page.txt").read_text()
        assert f'"blocks":{summary["allocations"]}' in \
            (home / "view-stacks.txt").read_text().replace(" ", "")


def check_love(summary, peak):
    assert (summary["frames"], summary["peak_frame"], summary["unknown_frees"]) == (260, 250, 0)
    assert summary["complete"] and summary["caveats"] == []
    assert peak["frame_allocated"][0]["bytes"] == 48 << 20
    stack = peak["sites"][0]["stack"]
    assert "love" in stack[0]["module"] and "__libc_start_main" in str(stack)


def test_the_debs_pass_lintian():
    done = run("lintian", "--fail-on=error,warning", "--display-info", *DIST.glob("*.deb"))
    assert "unused-override" not in done.stdout and "mismatched-override" not in done.stdout


def test_both_packages_work_in_a_minimal_debian(tmp_path):
    release = re.search(r"VERSION_CODENAME=(\w+)", Path("/etc/os-release").read_text())[1]
    debian = Debian(release, tmp_path)
    debian.install(*FOR_LOVE)
    assert not list(debian.folder.glob("usr/bin/python3*"))
    with debian.home() as home:
        debian.use_on_love(home, debian.inside(unpack_portable(home / AWKWARD)) / "bin/panoheap")
        assert "python3-matplotlib" in (home / "report.log").read_text()

    debian.install(*(debian.inside(Path(shutil.copy(deb, debian.folder / "tmp")))
                     for deb in DIST.glob("*.deb")))
    with debian.home() as home:
        debian.use_on_love(home, "panoheap")
        assert "<svg" in (home / "love.html").read_text()
    debian.run("dpkg", "--purge", "panoheap-dev", "panoheap")
    assert [path for path in debian.folder.glob("usr/[bil]*/**/*panoheap*")] == []
    shutil.rmtree(debian.folder)


@pytest.mark.parametrize("release", ["bullseye", "sid"])
def test_the_portable_build_records_love(release):
    debian = Debian(release)
    debian.install(*FOR_LOVE)
    with debian.home() as home:
        debian.use_on_love(home, debian.inside(unpack_portable(home / AWKWARD)) / "bin/panoheap")


def test_the_portable_build_needs_only_glibc_2_31_and_has_its_licences(tmp_path):
    top = unpack_portable(tmp_path / "top")
    bundled = {path.name for path in top.glob("lib/panoheap-bundled/*")}
    for path in top / "bin/panoheap", *top.glob("lib/**/*.so*"):
        listing = run("readelf", "--dynamic", "--version-info", path).stdout
        assert max(map(int, re.findall(r"Name: GLIBC_2\.(\d+)", listing)), default=0) <= 31, path
        for name in set(re.findall(r"NEEDED.*\[(.*)\]", listing)) - bundled:
            assert re.match(r"(libc|libm|libdl|libpthread|librt|ld-linux.*)\.so", name), path
        assert not re.search(r"R(UN)?PATH.*\[/", listing), path
    assert "libpthread" not in run("readelf", "--dynamic", top / "lib/libpanoheap.so").stdout

    licences = top / "share/doc/panoheap/licences"
    names = " ".join(path.name for path in licences.iterdir())
    for library in (*bundled, "elfutils", "libiberty", "zstd", "xxhash", "lzma", "zlib", "deflate",
                    "bz2"):
        assert re.split("[-.]", library.lower().removeprefix("lib"))[0] in names
    assert (licences / "common-licenses/LGPL-3").exists()
    sources = run("tar", "-tf", only("panoheap-*-bundled-sources.tar")).stdout
    for library in "elfutils", "libiberty", "libmicrohttpd":
        assert re.search(rf"/{library}_.*\.orig\.tar", sources)


def test_the_cases_pass_on_glibc_2_31():
    debian = Debian("bullseye")
    debian.install("python3-pytest", "libjemalloc-dev", "libgoogle-perftools-dev")
    with debian.home() as home:
        top = debian.inside(unpack_portable(home / "top"))
        (home / "panoheap").symlink_to(top / "bin/panoheap")
        # Debian 11 has no mimalloc.
        debian.run("env", f"PANOHEAP_BUILD={debian.inside(home)}", "python3", "-Bm", "pytest", "-q",
                   "-p", "no:cacheprovider", "tests/e2e/recorder/test_cases.py", "-k",
                   "not mimalloc and not destroyed_heap")


@pytest.mark.skipif(not Path("/lib/ld-linux.so.2").exists(), reason="needs the 32-bit loader")
@pytest.mark.parametrize("package", ["portable", "deb"])
def test_love_is_recorded_in_a_container_with_glibc_2_31(package):
    runtime = Debian("bullseye")
    runtime.install(*FOR_LOVE, "libc6-i386")
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        steam = Steam(home, runtime.folder)
        games = shutil.copytree(ROOT / "tests/games", steam.games / "games")
        if package == "deb":  # over a /usr that only this test sees
            run("dpkg-deb", "--extract", only("panoheap_*.deb"), home / "deb")
            mount = f'mount -t overlay -o lowerdir={home}/deb/usr:/usr deb /usr && exec "$@"'
            first, program = ("unshare", "--mount", "sh", "-c", mount, "sh"), "/usr/bin/panoheap"
        else:
            first, program = (), unpack_portable(home / "panoheap-portable") / "bin/panoheap"
        run("chown", "-R", NOBODY, home)
        done = run(*first, *AS_NOBODY, games / "workload", "love", "env", f"HOME={home}", program,
                   "record", "--", *steam.launchers, *steam.container, cwd=steam.games,
                   env={**steam.env, "WORKLOAD_FRAMES": 260})
        assert "ld.so" not in done.stderr and "not recorded" not in done.stderr
        trace = Trace(home / "panoheap/love.pht")
        check_love(trace.json("summary"), trace.json("peak"))
        assert trace.json("summary")["process"]["name"] == "love-11.3"  # Debian 11's


@pytest.mark.parametrize("package", ["portable", "deb"])
def test_cmake_finds_the_engine_library(tmp_path, package):
    prefix = unpack_portable(tmp_path / "a b") if package == "portable" else tmp_path / "usr"
    for deb in DIST.glob("*.deb") if package == "deb" else ():
        run("dpkg-deb", "--extract", deb, tmp_path)
    (tmp_path / "CMakeLists.txt").write_text("""cmake_minimum_required(VERSION 3.13)
        project(game CXX)
        find_package(panoheap REQUIRED COMPONENTS engine malloc)
        add_executable(game game.cpp)
        target_link_libraries(game panoheap::engine panoheap::malloc)""")
    (tmp_path / "game.cpp").write_text("""#include <panoheap/engine.hpp>
        int main() { ph_region region; return ph_region_map(&region, 4096, 0); }""")
    run("cmake", "-S", tmp_path, "-B", tmp_path / "out", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("make", "-C", tmp_path / "out")
    run(tmp_path / "out/game")


@pytest.mark.parametrize("origin", ["tarball", "clone"])
def test_an_installation_from_source_works_without_that_source(tmp_path, origin):
    source, prefix = tmp_path / "source", tmp_path / "prefix"
    options = {"cwd": source / "build", "timeout": SLOW_S,
               "env": {"MAKEFLAGS": f"-j{os.cpu_count()}"}}
    if origin == "clone":
        run("git", "clone", f"file://{ROOT}", source)
        run("autoreconf", "--install", cwd=source)
    else:
        source.mkdir()
        run("tar", "-C", source, "--strip-components=1", "-xf", only("panoheap-*.tar.gz"))
    (source / "build").mkdir()
    run("../configure", f"--prefix={prefix}", **options)
    run("make", "install", **options)
    if origin == "tarball":
        run("make", "distcheck", "PYTEST_FLAGS=-k 'test_steam or test_release or test_docs'",
            **options)
    shutil.rmtree(source)

    run(prefix / "bin/panoheap", "record", "--report", "-o", "game.pht", "--",
        build("exported.c", tmp_path), cwd=tmp_path)
    assert "particles" in (tmp_path / "game.html").read_text()
