"""Libraries and symbols are judged by what they are, and not by how their names start."""
import re
import struct

import pytest

from harness import IS_ARM, build, record, run

SHARED = ["-shared", "-fPIC"]


@pytest.fixture(scope="module")
def graphics(tmp_path_factory):
    return build("hooks/window_library.c", tmp_path_factory.mktemp("namesakes"), *SHARED,
                 name="libgraphics.so")


def presents(folder, game, **options):
    summary = record(folder, game, **options).json("summary")
    return summary["frames"] if summary["frame_source"] == "present" else 0


def build_game(folder, graphics, name, *flags, presents_itself=False):
    library = build("hooks/renderer.c", folder, *SHARED, graphics, *flags, name=name)
    return build("hooks/renderer.c", folder, f"-DGAME={presents_itself:d}", library, graphics)


@pytest.mark.parametrize("name", ["libvulkan_renderer.so", "libEGL_helper.so", "my_dri.so",
                                  "libgallium_mine.so", "libGLESv2_backend.so"])
def test_a_game_s_library_may_be_named_like_a_driver(graphics, tmp_path, name):
    assert presents(tmp_path, build_game(tmp_path, graphics, name)) == 20


@pytest.mark.parametrize("name, entry", [("libany.so", "__driDriverGetExtensions_zink"),
                                         ("libany.so", "vkNegotiateLoaderLayerInterfaceVersion"),
                                         ("libgallium-25.0.7-2.so", "private_entry")])
def test_a_driver_s_own_presents_are_no_frames(graphics, tmp_path, name, entry):
    game = build_game(tmp_path, graphics, name, f"-DDRIVER={entry}", presents_itself=True)
    assert presents(tmp_path, game) == 20


@pytest.mark.parametrize("name", ["libjemalloc_stats.so", "libpanoheap_demo.so",
                                  "libstdc++.extras.so", "libtcmalloc_hud.so",
                                  "ld-linux-tools.so"])
def test_a_game_s_library_may_be_named_like_a_runtime(graphics, tmp_path, name):
    trace = record(tmp_path, build_game(tmp_path, graphics, name))
    # Without `lib` in its name it is one of the game's plugins, which are grouped by source file.
    system = name.removesuffix(".so") if name.startswith("lib") else "renderer"
    assert sum(site["bytes"] for site in trace.json("leaks")["sites"]
               if (site["stack"][0]["module"], site["system"]) == (name, system)) == 20 * 64
    assert re.search(r"100% +1-20 +end_frame ", trace.text("leaks"))


def test_operators_in_a_library_named_like_the_runtime_are_kept(tmp_path):
    own = build("malloc/replacement.cpp", tmp_path, *SHARED, name="libc++extras.so")
    record(tmp_path, build("malloc/operators.cpp", tmp_path, "-DREPLACED", "-fno-builtin", own))


@pytest.mark.parametrize("name, flags", [
    ("glXSwapBuffers", []), ("vkGetInstanceProcAddr", []), ("SDL_DestroyWindow", []),
    ("vkQueuePresentKHR", ["-DCOPIES", "-no-pie", "-fno-pie"]),
    ("eglSwapBuffers", ["-DSTORAGE=__thread"]), ("sigset", []), ("mi_malloc", []), ("system", []),
    ("wait", ["-DCOPIES", *(["-no-pie", "-fno-pie"] if IS_ARM else [])])])
def test_a_variable_may_be_named_like_a_wrapped_function(graphics, tmp_path, name, flags):
    common = [f"-DNAME={name}", "-D_GNU_SOURCE", "-fno-builtin", *flags[:1]]
    owner = build("hooks/namesakes.c", tmp_path, *common, *SHARED, f'-DOWNER="{graphics}"',
                  name="libowner.so")
    user = build("hooks/namesakes.c", tmp_path, *common, *SHARED, f"-DUSER={name != 'system':d}",
                 name="libuser.so")
    game = build("hooks/namesakes.c", tmp_path, *common, *flags[1:], user, owner)
    run(game)
    assert presents(tmp_path, game) == presents(tmp_path, game, flags=["--guard"]) == 20


@pytest.mark.parametrize("binding", ["lazy", "now"])
def test_a_library_keeps_its_own_free_sized(tmp_path, binding):
    library = build("hooks/own_free_sized.c", tmp_path, "-DLIBRARY", *SHARED, name="libpool.so")
    record(tmp_path, build("hooks/own_free_sized.c", tmp_path, library, f"-Wl,-z,{binding}"))


def move_program_headers(path, is_loaded):
    """Puts them at 1 MiB: in a segment of their own as patchelf does, or in none."""
    data, at = bytearray(path.read_bytes()), 1 << 20
    (start,), (count,) = struct.unpack_from("Q", data, 32), struct.unpack_from("H", data, 56)
    table = data[start:start + 56 * count]
    if is_loaded:
        table += struct.pack("IIQQQQQQ", 1, 4, at, at, at, len(table) + 56, len(table) + 56, 4096)
    data[start:start + 56 * count] = bytes(56 * count)
    struct.pack_into("Q", data, 32, at)
    struct.pack_into("H", data, 56, len(table) // 56)
    path.write_bytes(data.ljust(at, b"\0") + table)


@pytest.mark.parametrize("is_loaded", [True, False])
@pytest.mark.parametrize("binding", ["lazy", "now"])
def test_program_headers_may_be_anywhere(graphics, tmp_path, binding, is_loaded):
    game = build_game(tmp_path, graphics, "libengine.so", f"-Wl,-z,relro,-z,{binding}")
    move_program_headers(tmp_path / "libengine.so", is_loaded)
    trace = record(tmp_path, game)
    summary = trace.json("summary")
    assert (summary["frame_source"], summary["frames"]) == ("present", 20)
    assert trace.total("live-bytes", "end_frame") == 20 * 64
