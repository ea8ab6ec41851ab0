"""A driver is known by what it exports and how it was loaded, whatever its file is called."""
import ctypes
import shutil
import struct
from pathlib import Path

import pytest

from harness import PANOHEAP, Trace, build, record, run

ENTRIES = ["vk_icdGetInstanceProcAddr", "vkNegotiateLoaderLayerInterfaceVersion", "__glx_Main",
           "__egl_Main", "__driDriverGetExtensions_acme", "driCreateNewScreen3",
           "gbmint_get_backend", "__vaDriverInit_1_17", "vdp_imp_device_create_x11",
           "clIcdGetPlatformIDsKHR"]
VULKAN = ["-DENTRY=vkGetInstanceProcAddr", "-DSECOND_ENTRY=vkCreateInstance"]
ICD = "-DENTRY=vk_icdGetInstanceProcAddr"

# A library's function: its file, whether it is a driver, its flags, and the library that it calls.
LIBRARIES = {
    "optimize": ("liboptimize.so", True, [], None),
    "compile": ("libcompile.so", True, [], "optimize"),
    "paint": ("libpaint.so", True, [ICD], "compile"),
    "loader": ("libvulkan.so.1", True, VULKAN, None),
    **{f"kind{i}": (f"libkind{i}.so", True, [f"-DENTRY={entry}"], None)
       for i, entry in enumerate(ENTRIES)},

    "linked": ("liblinked.so", False, [], None),
    "opened": ("libopened.so", False, [], None),
    "shared": ("libshared.so", False, [], None),
    "uses_linked": ("libuses_linked.so", True, [ICD], "linked"),
    "uses_opened": ("libuses_opened.so", True, [ICD], "opened"),
    "uses_shared": ("libuses_shared.so", True, [ICD], "shared"),
    "mod": ("libmod.so", False, [], "shared"),

    "dri": ("libfoo_dri.so", False, [], None),
    "nvidia": ("libnvidia-thing.so", False, [], None),
    "namesake": ("libGL.so.1", False, [], None),
    "wrapper": ("libwrapper.so", False, VULKAN, None),
    "volk": ("libvolk.so", False, [ICD, "-DPOINTERS"], None),
    "builtin": ("libbuiltin.so", False, [ICD], None),
}
LINKED = ["linked", "builtin"]
HELPERS = ["optimize", "compile", "shared"]


def parties(trace, *arguments):
    """The parties of the sites that each function allocates at itself."""
    found: dict[str, set[str]] = {}
    for site in trace.json("sites", "--top", "100000", *arguments)["sites"]:
        found.setdefault(site["stack"][0]["function"], set()).add(site["party"])
    return found


def drivers(trace, *arguments):
    """Judged by each library's own thread, which no other library's code is beneath."""
    found = parties(trace, *arguments)
    return {name for name in LIBRARIES if found[f"{name}_thread"] == {"driver"}}


def as_older(trace, path):
    """A copy without the driver records, and without the field that announces them."""
    zstd, xxh3 = ctypes.CDLL("libzstd.so.1"), ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.restype, xxh3.argtypes = ctypes.c_uint64, [ctypes.c_char_p, ctypes.c_size_t]

    def number(value):
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)

    def read_number(data, at):
        value, after = read_number(data, at + 1) if data[at] > 127 else (0, at + 1)
        return value << 7 | data[at] & 127, after

    def older_records(records):
        while records:
            kind, length = struct.unpack_from("<BI", records)
            fields, records = records[5:5 + length], records[5 + length:]
            if kind == 1:
                fields = fields[:fields.rindex(number(4096)) + 2]
            if kind != 13:
                yield struct.pack("<BI", kind, len(fields)) + fields

    def older_definitions(payload):
        numbers, start = read_number(payload, 0)
        for _ in range(numbers + 1):
            _, start = read_number(payload, start)
        size, at = read_number(payload, start)
        end = at + 4 + struct.unpack_from("<I", payload, at)[0]
        records = payload[at + 4:end]
        if len(records) != size:
            unpacked = ctypes.create_string_buffer(size)
            assert zstd.ZSTD_decompress(unpacked, size, records, len(records)) == size
            records = unpacked.raw
        records = b"".join(older_records(records))
        lengths = number(len(records)) + struct.pack("<I", len(records))
        return payload[:start] + lengths + records + payload[end:]

    data = trace.path.read_bytes()
    parts, at = [data[:16]], 16
    while at < len(data):
        sequence, kind, image, length = struct.unpack_from("<4I", data, at + 8)
        payload, at = data[at + 24:at + 24 + length], at + 24 + length
        payload = older_definitions(payload) if kind == 1 else payload
        sealed = struct.pack("<4I", sequence, kind, image, len(payload)) + payload
        parts += [struct.pack("<Q", xxh3(sealed, len(sealed))), sealed]
    path.write_bytes(b"".join(parts))
    return Trace(path)


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The trace, and the folder to which all its binaries have been moved."""
    home = tmp_path_factory.mktemp("planted")
    folder = home / "game"
    folder.mkdir()
    linking = [f"-L{folder}", f"-Wl,-rpath,{folder},--no-as-needed"]
    for name, (file, _, flags, calls) in LIBRARIES.items():
        needs = [f"-DCALLS={calls}", *linking, f"-l{calls}"] if calls else []
        build("drivers/library.c", folder, "-shared", "-fPIC", f"-DWORK={name}", *flags, *needs,
              name=file)
    host = build("drivers/host.c", folder, "-rdynamic", *linking, *(f"-l{name}" for name in LINKED))
    steps = [word for name, (file, *_) in LIBRARIES.items() if name not in HELPERS
             for word in ("-" if name in LINKED else folder / file, name)]
    trace = record(home, host, *steps)
    return trace, Path(shutil.move(folder, home / "moved"))


PLANTED = {name for name, (_, is_driver, *_) in LIBRARIES.items() if is_driver}


def test_drivers_and_their_helpers_are_told_from_decoys_after_the_files_are_gone(planted):
    trace, _ = planted
    assert drivers(trace) == PLANTED
    assert parties(trace)["main"] == {"game"}


def test_a_shared_library_s_blocks_are_the_driver_s_only_beneath_the_driver(planted):
    trace, _ = planted
    assert parties(trace)["shared"] == {"driver", "library"}


def test_systems_have_the_parties_of_their_libraries(planted, tmp_path):
    trace, _ = planted
    config = tmp_path / "panoheap.ini"
    config.write_text("".join(f"[system {name}]\nmodule = {LIBRARIES[name][0]}\n"
                              for name in ("optimize", "loader", "dri", "nvidia")))
    found = {row["name"]: row["party"]
             for row in trace.json("systems", "--config", config, "--top", "100")["systems"]}
    assert [found[name] for name in ("optimize", "loader", "dri", "nvidia")] == \
        ["driver", "driver", "library", "library"]


def test_an_older_trace_is_judged_by_its_binaries_if_they_are_at_hand(planted, tmp_path):
    trace, binaries = planted
    older = as_older(trace, tmp_path / "older.pht")
    assert drivers(older) == set()
    # It does not say that the game had opened this one before the driver came.
    assert drivers(older, "--symbols", binaries) - {"opened"} == PLANTED


def check_mesa(trace, caller, module):
    sites = trace.json("sites", "--top", "2000")["sites"]
    inside = [site for site in sites if any(module in call["module"] for call in site["stack"])]
    assert len(inside) > 50 and {site["party"] for site in inside} == {"driver"}
    assert any(site.get("game_call", {}).get("function") == caller for site in inside)
    assert ["XOpenDisplay", "main"] in [
        [call["function"] for call in site["stack"][:2]]
        for site in trace.json("sites", "--top", "2000", "--party", "library")["sites"]]
    assert parties(trace, "--party", "game")["main"] == {"game"}
    systems = trace.json("systems", "--top", "100")["systems"]
    assert max(systems, key=lambda row: row["peak_bytes"])["party"] == "driver"


@pytest.mark.parametrize("api, module", [("opengl", "libGLX_mesa"), ("vulkan", "libvulkan_lvp")])
def test_mesa_is_a_driver_and_xlib_is_not(tmp_path, api, module):
    game = build("drivers/mesa.c", tmp_path, "-lGL", "-lX11", "-l:libvulkan.so.1")
    trace = Trace(tmp_path / "game.pht")
    lavapipe, = Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")
    run("xvfb-run", "-a", PANOHEAP, "record", "-o", trace.path, "--", game, api,
        env={"VK_ICD_FILENAMES": lavapipe, "LIBGL_ALWAYS_SOFTWARE": 1,
             "MESA_SHADER_CACHE_DISABLE": "true"})
    check_mesa(trace, f"start_{api}", module)
    sites = trace.json("sites", "--top", "2000")["sites"]
    calls = [call for site in sites for call in site["stack"]
             if any(name in call["module"] for name in (module, "_dri", "gallium", "LLVM"))]
    assert calls and not any("guess" in call for call in calls)
    check_mesa(as_older(trace, tmp_path / "older.pht"), f"start_{api}", module)
