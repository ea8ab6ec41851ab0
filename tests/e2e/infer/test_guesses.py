"""Guesses about really compiled and stripped programs, whose true names come from nm."""
import os
import random
import re
import shutil
import subprocess
import time
from typing import NamedTuple

import pytest

from harness import BRANCH_PROTECTION, IS_ARM, BUILD, PANOHEAP, ROOT, Trace, record, run

TOOLS = BUILD / "tests/unit/infer"
PRELUDE = """#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif
"""

C_GAME = {
    "core/checks.h": "static inline int checked(int n) { assert(n < 99999); return n; }",
    "core/memory.c": """
        KEEP void *grab(size_t size) { void *block = malloc(size); if (!block) abort();
                                       return block; }
        KEEP void *grab_items(size_t count) { char *block = grab(count * 8); *block = 0;
                                              return block; }
        KEEP void *new_node(void) { char *node = malloc(48); if (!node) abort(); return node; }
        void *scratch;
        KEEP void set_scratch(size_t size) { scratch = malloc(size); }
        KEEP void use_small(void) { set_scratch(1); }
        KEEP void use_medium(void) { set_scratch(2); }
        KEEP void use_large(void) { set_scratch(3); }""",
    "world/terrain.c": """
        #include "core/checks.h"
        void *grab(size_t), *grab_items(size_t), *new_node(void), *kept[9];
        __attribute__((cold, noreturn)) void die(void);
        KEEP void load_tiles(int n) { assert(n > 0); kept[0] = grab(n); kept[1] = new_node(); }
        KEEP void smooth_tiles(int n) { kept[2] = grab_items(n); kept[3] = new_node(); }
        KEEP void check_tiles(int n) { kept[4] = grab_items(checked(n)); }
        KEEP void fail_tiles(int n) { if (n > 9999) die(); kept[8] = malloc(n); }
        KEEP void save_tiles(int n) { assert(n > 1); kept[5] = grab(n); kept[6] = new_node(); }""",
    "world/weather.c": """
        #include "core/checks.h"
        void *grab(size_t), *grab_items(size_t), *clouds[2];
        KEEP void make_rain(int n) { clouds[0] = grab(checked(n)); clouds[1] = grab_items(n); }""",
    "audio/mixer.c": """
        void *voices;
        KEEP void open_mixer(int n) { assert(n > 2); voices = malloc(n); }""",
    "zone.c": """
        void *zone;
        KEEP void Z_Init(int n) { if (!(zone = malloc(n))) printf("Z_Init: no %d bytes\\n", n); }
        KEEP void log_it(const char *format, const char *name) { printf(format, name); }
        KEEP void load_sprites(void) { log_it("%s: done\\n", __func__); zone = malloc(9); }
        KEEP void complain(int n) { printf("Error: %d\\n", n); }
        KEEP void make_buffer(void) { if (!(zone = aligned_alloc(64, 64)))
                                           puts("aligned_alloc: failed"); }
        static inline void R_Check(int n) { if (n < 0) printf("R_Check: %d\\n", n); }
        KEEP void draw_walls(int n) { R_Check(n); zone = malloc(1); }
        KEEP void draw_floors(int n) { R_Check(n); zone = malloc(2); }""",
    "main.c": """
        void load_tiles(int), smooth_tiles(int), check_tiles(int), save_tiles(int), make_rain(int),
            open_mixer(int), Z_Init(int), *early;
        void die(void) { exit(1); }
        __attribute__((constructor)) void start_up(void) { early = malloc(5); }
        int main(int count, char **words) {
            count += 1000;
            load_tiles(count), smooth_tiles(count), check_tiles(count), save_tiles(count);
            make_rain(count), open_mixer(count), Z_Init(count);
            return 0; }""",
}

CXX_GAME = {
    "game.h": """
        #include <map>
        #include <vector>
        extern void *sink;
        namespace gfx {
        struct Asset { virtual ~Asset(); virtual void touch(); virtual void load(); int uses = 0; };
        struct Image : Asset { Image(int); void load() override; void create(int); void *pixels; };
        struct Font : Asset { void load() override; };
        struct Sprite : Asset { Sprite() { uses = 3; } void load() override; };
        template <class T> struct Pool { KEEP virtual void fill() { sink = new T[77]; } };
        }
        struct Door { virtual void *open(); };
        struct Chest { virtual void *unlock(); };""",
    "asset.cpp": """
        #include "game.h"
        void *sink;
        KEEP gfx::Asset::~Asset() { puts("gone"); }
        KEEP void gfx::Asset::touch() { sink = malloc(11); }
        KEEP void gfx::Asset::load() { sink = malloc(12); }""",
    "image.cpp": """
        #include "game.h"
        KEEP void gfx::Image::load() { sink = malloc(13); }
        KEEP void gfx::Image::create(int side) { pixels = malloc(side * side); }
        KEEP void tidy_up(int n) { sink = malloc(n + 1); }
        KEEP gfx::Image::Image(int side) { create(side); tidy_up(side); puts("made"); }""",
    "others.cpp": """
        #include "game.h"
        KEEP void gfx::Font::load() { sink = malloc(14); }
        KEEP void gfx::Sprite::load() { sink = malloc(15); }
        void *Door::open() { return calloc(16, 1); }
        void *Chest::unlock() { return calloc(16, 1); }
        namespace { struct Ghost : gfx::Asset { KEEP void load() override { sink = malloc(7); } }; }
        KEEP gfx::Asset *make_ghost() { return new Ghost; }""",
    "main.cpp": """
        #include "game.h"
        std::vector<long> scores;
        KEEP gfx::Asset *make_sprite() { return new gfx::Sprite; }
        KEEP void add_score(long score) { scores.push_back(score); puts("scored"); }
        int main(int count, char **) {
            gfx::Asset *all[] = {new gfx::Image(count * 900), new gfx::Font, make_sprite()};
            for (gfx::Asset *asset : all) asset->load(), asset->touch();
            for (int i = 0; i < 99; i++) add_score(i), scores.push_back(count);
            sink = new gfx::Pool<short>, sink = new Door, sink = new Chest;
            printf("%p", sink = new gfx::Pool<short>); }""",
}

RUST_GAME = {
    "world.rs": """
        #[inline(never)] pub fn trail(n: usize) -> Vec<u64> {
            let mut steps = Vec::new();
            for i in 0..n { steps.push(i as u64) }
            assert!(steps.len() < 999_999, "too long");
            steps }""",
    "main.rs": """
        mod world;
        fn main() {
            let trail = world::trail(std::env::args().count() * 50000);
            println!("{:?}", trail.as_ptr()); }""",
}


class Guess(NamedTuple):
    kind: str = ""
    text: str = ""
    evidence: str = ""
    library: str = ""


def ask(path, offsets, cache="/nonexistent/cache", statuses=(0,)):
    done = subprocess.run([TOOLS / "guess_offsets", path], capture_output=True, text=True,
                          input="".join(f"{offset:x}\n" for offset in offsets), timeout=60,
                          env={**os.environ, "XDG_CACHE_HOME": str(cache)})
    assert done.returncode in statuses and not done.stderr, done
    return [Guess(*line.split("\t")) for line in done.stdout.splitlines()]


class Game:
    def __init__(self, folder, sources, compiler, *flags):
        for name, code in sources.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(("" if compiler == "rustc" else PRELUDE) + code + "\n")
        units = ["main.rs"] if compiler == "rustc" else \
            ["-O2", "-I.", *(name for name in sources if not name.endswith(".h"))]
        self.whole, self.path = folder / "whole", folder / "game"
        run(compiler, *units, *flags, "-o", self.whole, cwd=folder)
        run("strip", self.whole, "-o", self.path)
        rows = [row.split(None, 2) for row in
                run("nm", "-C", "--defined-only", self.whole).stdout.splitlines()]
        self.offsets = {name: int(at, 16) + 1 for at, kind, name in rows if kind in "TtWw"}

    def guesses(self, path=None, **options):
        return dict(zip(self.offsets, ask(path or self.path, self.offsets.values(), **options)))

    def names(self):
        return {name: guess[:2] for name, guess in self.guesses().items() if guess.kind}

    def function_names(self):
        """Without the cold parts that some compilers split off, which must agree with them."""
        functions = {}
        for name, guess in self.names().items():
            assert functions.setdefault(re.sub(r"( \[clone )?\.cold\]?$", "", name), guess) == guess
        return functions


@pytest.fixture(scope="module")
def c_game(tmp_path_factory):
    return Game(tmp_path_factory.mktemp("c"), C_GAME, "gcc", "-freorder-blocks-and-partition")


@pytest.fixture(scope="module")
def cxx_game(tmp_path_factory):
    return Game(tmp_path_factory.mktemp("cxx"), CXX_GAME, "g++")


TERRAIN = ("file", "world/terrain.c")
C_NAMES = {"load_tiles": TERRAIN, "smooth_tiles": TERRAIN, "check_tiles": TERRAIN,
           "fail_tiles": TERRAIN, "save_tiles": TERRAIN, "open_mixer": ("file", "audio/mixer.c"),
           "Z_Init": ("function", "Z_Init"), "load_sprites": ("function", "load_sprites")}


@pytest.mark.parametrize("compiler, flags", [
    ("gcc", []), ("gcc", ["-O0"]), ("gcc", ["-no-pie", "-fno-pie"]), ("gcc", ["-fno-plt"]),
    ("gcc", [BRANCH_PROTECTION, "-Wl,-z,force-bti" if IS_ARM else
             "-Wl,-z,ibtplt,-z,pack-relative-relocs"]),
    ("gcc", ["-shared", "-fPIC", "-fvisibility=hidden"]), ("clang", [])])
def test_c_is_named_by_its_messages_and_their_order_and_nothing_else(tmp_path, compiler, flags):
    """Not make_rain, with a header's assert; nor those that name a callee, or an inlined one."""
    names = Game(tmp_path, C_GAME, compiler, *flags).names()
    assert names.pop("R_Check", ("function", "R_Check")) == ("function", "R_Check")
    assert {name: guess for name, guess in names.items() if "." not in name} == C_NAMES


def test_a_cold_part_is_named_like_its_function(c_game):
    assert c_game.names()["fail_tiles.cold"] == TERRAIN


def test_each_guess_says_what_it_rests_on(c_game):
    guesses = c_game.guesses()
    assert guesses["load_tiles"].evidence == "a message in it names this file"
    assert guesses["smooth_tiles"].evidence == "it lies between functions of this file"
    assert all(bool(guess.kind) == bool(guess.evidence) for guess in guesses.values())


def test_wrappers_are_library_code_but_not_what_allocates_for_itself(c_game):
    assert {name for name, guess in c_game.guesses().items() if guess.library} == \
        {"grab", "grab.cold", "grab_items"}


def test_a_twin_without_clues_gets_no_guess(tmp_path):
    silent = {name: re.sub(r'"\w+: |"%s: ', '"', code) for name, code in C_GAME.items()}
    assert Game(tmp_path / "c", silent, "gcc", "-DNDEBUG").names() == {}
    assert Game(tmp_path / "cxx", CXX_GAME, "g++", "-fno-rtti").names() == {}


@pytest.mark.parametrize("compiler, flags", [("g++", []), ("g++", ["-O0"]), ("clang++", [])])
def test_a_path_or_a_label_alone_names_nothing(tmp_path, compiler, flags):
    uses = {
        "shader": 'use("shaders/water.cc", 0)', "script": 'fopen("mods/plugin.c", "r")',
        "fragment": 'use("shaders/sky.cc", 0x8B30)', "sized": 'use("mods/rules.c", 12)',
        "raw": 'open("mods/raw.c", O_RDWR | O_CREAT, 0644)',
        "product": 'puts("OpenGL: out of memory")', "fonts": 'puts("FreeType: no face")',
        "setting": 'puts("max_players: too large")', "counter": 'printf("draw_calls: %d", 5)',
        "distance": 'puts("draw_distance: value too large")',
        "extension": 'puts("GL_ARB_sync: missing")', "module": 'puts("NET_CL_Quit: no server")',
        "logged": 'use("gfx/logged.cpp", 120)', "saving": 'puts("save_game: out of memory")',
        "streamed": 'std::cerr << "net/streamed.cpp" << \':\' << 77',
        "called": 'puts("max_speed(): no body")', "method": 'puts("Map::tile_at: outside")'}
    game = Game(tmp_path, {"main.cpp": "#include <fcntl.h>\n#include <iostream>\n"
                           "KEEP void use(const char *text, int n) { printf(text, n); }\n"
                           + "".join(
                               f"KEEP void {name}() {{ {use}; }}\n" for name, use in uses.items())
                           + "int main() {}"}, compiler, *flags)
    assert {name: guess.text for name, guess in game.guesses().items()
            if guess.evidence.startswith("a message")} == {
        "logged()": "gfx/logged.cpp", "streamed()": "net/streamed.cpp", "saving()": "save_game",
        "called()": "max_speed", "method()": "Map::tile_at", "module()": "NET_CL_Quit"}


@pytest.mark.parametrize("compiler, level", [("g++", "-O0"), ("g++", "-O2"), ("clang++", "-O0"),
                                             ("clang++", "-O2")])
def test_callbacks_and_the_tail_of_operator_new_are_library_code(tmp_path, compiler, level):
    game = Game(tmp_path, {"main.cpp": """
        size_t used; void *kept;
        KEEP void *tracked(size_t n) { char *p = (char *)malloc(n + 16); used += n; return p + 16; }
        KEEP void *operator new(size_t n) { void *p = tracked(n); used++; return p; }
        KEEP void *for_vulkan(void *, size_t n, size_t alignment) {
            void *p; return posix_memalign(&p, alignment, n) ? 0 : p; }
        KEEP void *for_lua(void *, void *p, size_t, size_t n) {
            if (!n) { free(p); return 0; } return realloc(p, n); }
        KEEP void *on_start(void *) { return malloc(64); }
        KEEP void *on_resize(size_t n) { void *p; if (posix_memalign(&p, 64, n)) return 0;
                                         return kept = p; }
        KEEP void *load_level(size_t n) { return calloc(n, 80); }
        void *table[] = {(void *)for_lua, (void *)on_start, (void *)on_resize};
        int main(int n, char **) { printf("%p %p %p", for_vulkan, load_level(n), new int); }"""},
                compiler, level, "-rdynamic", "-fvisibility=hidden")
    assert {name.split("(")[0] for name, guess in game.guesses().items() if guess.library} == \
        {"tracked", "operator new", "for_vulkan", "for_lua"}


@pytest.mark.parametrize("compiler, strip", [("g++", []), ("clang++", []),
                                             ("clang++", ["-R", ".comment"])])
def test_templates_take_no_name_from_the_file_that_had_them_first(tmp_path, compiler, strip):
    game = Game(tmp_path, {"audio/bank.cpp": """
        #include <vector>
        std::vector<short> samples;
        void load(int n) { assert(n > 0); samples.resize(n); }
        void drop(int n) { assert(n > 1); samples.clear(); }""", "main.cpp": "int main() {}"},
                compiler, "-O0")
    run("strip", *strip, game.path)
    names = game.names()
    assert names["load(int)"] == names["drop(int)"] == ("file", "audio/bank.cpp")
    assert not [name for name in names if "std::" in name]


def test_an_assert_that_was_inlined_across_files_names_none_of_its_hosts(tmp_path):
    def host(name):
        return (f"int clamp(int), limit(int), seen_{name};"
                + "".join(f"KEEP void {name}{i}(int n) {{ seen_{name} = {call}(n) + {i}; }}"
                          for i, call in enumerate(["clamp", "limit"] * 2))
                + f"\nKEEP void own_{name}(int n) {{ assert(n); seen_{name}++; }}")
    calls = [f"{name}{i}" for name in "ab" for i in range(4)] + ["own_a", "own_b"]
    game = Game(tmp_path, {
        "clamp.c": "inline __attribute__((always_inline)) int clamp(int n) { assert(n < 9); "
                   "return n; }\nextern int clamp(int);",
        "limit.c": "inline __attribute__((always_inline)) int limit(int n) { assert(n < 7); "
                   "return n; }\nextern int limit(int);",
        "first.c": host("a"), "second.c": host("b"),
        "main.c": "".join(f"void {name}(int);" for name in calls) + "int main(int n, char **v) {"
                  + "".join(f"{name}(n);" for name in calls) + "}"}, "gcc", "-flto")
    assert game.function_names() == {"own_a": ("file", "first.c"),
                                     "own_b": ("file", "second.c")}


@pytest.mark.parametrize("compiler, flags", [
    ("g++", []), ("g++", ["-O0"]), ("g++", ["-no-pie", "-fno-pie"]),
    ("g++", ["-march=armv8.5-a" if IS_ARM else "-mavx2"]),
    ("g++", ["-shared", "-fPIC", "-fvisibility=hidden"]), ("clang++", [])])
def test_methods_are_named_after_their_class(tmp_path, compiler, flags):
    names = Game(tmp_path, CXX_GAME, compiler, *flags).names()
    for method, owner in {
            "gfx::Image::load()": "gfx::Image", "gfx::Font::load()": "gfx::Font",
            "gfx::Asset::touch()": "gfx::Asset",  # in five vtables
            "gfx::Image::Image(int)": "gfx::Image", "gfx::Image::create(int)": "gfx::Image",
            "gfx::Pool<short>::fill()": "gfx::Pool", "(anonymous namespace)::Ghost::load()": "Ghost"
    }.items():
        assert names.get(method) == ("class", owner), method
    assert not {"make_sprite()", "make_ghost()", "tidy_up(int)", "main"} & names.keys()


def test_methods_that_the_linker_folded_get_no_class(tmp_path):
    flags = ["-fno-ipa-icf", "-ffunction-sections", "-fuse-ld=lld"]
    assert Game(tmp_path, CXX_GAME, "g++", *flags).names()["Door::open()"] == ("class", "Door")
    game = Game(tmp_path, CXX_GAME, "g++", *flags, "-Wl,--icf=all")
    assert game.offsets["Door::open()"] == game.offsets["Chest::unlock()"]
    assert "Door::open()" not in game.names()
    assert game.names()["gfx::Font::load()"] == ("class", "gfx::Font")


def test_a_vector_is_library_code_but_not_its_user(tmp_path):
    # GCC 16 inlines all of push_back into add_score, but not into code that is built for size.
    small = "#include <vector>\n" + "".join(
        f"__attribute__((cold)) void add{n}(std::vector<long> &to, const long &n) "
        "{ to.push_back(n); }" for n in range(2))
    game = Game(tmp_path, {**CXX_GAME, "small.cpp": small}, "g++")
    flagged = [name for name, guess in game.guesses().items() if guess.library]
    assert flagged and all(re.match(r"(void )?std::vector<.*::(_M_realloc_|push_back)", name)
                           for name in flagged)


def test_an_exported_method_names_its_hidden_neighbour(tmp_path):
    game = Game(tmp_path, {"bank.cpp": """
        struct Bank { void open(); __attribute__((visibility("hidden"))) void fill(); void *data; };
        KEEP void Bank::fill() { data = malloc(99); }
        KEEP void Bank::open() { fill(); puts("open"); }"""}, "g++", "-shared", "-fPIC")
    assert game.names()["Bank::fill()"] == ("class", "Bank")


def test_code_after_the_last_assert_is_named_if_templates_tie_it_to_the_file(tmp_path):
    game = Game(tmp_path, {"map/builder.cpp": """
        void *rules;
        template <int N> KEEP void copy() { rules = malloc(N); }
        KEEP void parse(int n) { assert(n); copy<1>(); puts("parsed"); }
        KEEP void rotate() { parse(2); rules = malloc(2); }
        KEEP void flush() { parse(3); rules = malloc(3); }""", "main.cpp": """
        void *level;
        KEEP void next_file() { level = malloc(4); }
        int main() {}"""}, "g++")
    assert game.function_names() == {name: ("file", "map/builder.cpp")
                                     for name in ["parse(int)", "rotate()", "flush()"]}


def test_section_headers_are_not_needed(tmp_path, cxx_game):
    run("llvm-strip", "--strip-sections", cxx_game.whole, "-o", tmp_path / "bare")
    assert cxx_game.guesses(tmp_path / "bare") == cxx_game.guesses()


def test_damaged_files_never_crash_it(tmp_path, cxx_game):
    whole, damaged, chance = cxx_game.path.read_bytes(), tmp_path / "damaged", random.Random(1)
    used = [at for at in range(len(whole)) if any(whole[at & ~7:(at & ~7) + 8])]
    for _ in range(300):
        data = bytearray(whole)
        for at in chance.choices(used, k=chance.choice([1, 10, 100])):
            data[at] = chance.choice([0, 0x7f, 0xff, chance.randrange(256)])
        damaged.write_bytes(data[:chance.choice([len(data)] * 9 + [chance.randrange(len(data))])])
        cxx_game.guesses(damaged, statuses=(0, 1))


def locations(mode, trace, *folders, module="game"):
    """The game's, by offset: the real function, and the guess."""
    rows = [row.split("\t") for row in run(TOOLS / "trace_guesses", mode, trace, *folders)
            .stdout.splitlines()]
    return {row[1]: (row[2], Guess(*row[3:])) for row in rows if row[0].startswith(module)}


def test_guesses_are_stored_in_the_trace_and_real_symbols_replace_them(tmp_path, c_game):
    game = shutil.copy(c_game.path, tmp_path)
    trace = record(tmp_path, game)
    os.remove(game)
    stored = locations("stored", trace.path).values()
    assert not any(function for function, _ in stored)
    assert {guess[:2] for _, guess in stored if guess.kind} == \
        {TERRAIN, ("file", "audio/mixer.c"), ("function", "Z_Init")}
    assert any(guess.library for _, guess in stored)
    calls = [call for site in trace.json("sites")["sites"] for call in site["stack"]
             if call["module"] == "game"]
    assert calls and all(call["function"].startswith("game+") and "file" not in call
                         for call in calls)

    shutil.copy(c_game.whole, tmp_path / "game.debug")
    named = locations("stored", trace.path, tmp_path).values()
    assert all(function and guess == Guess() for function, guess in named)


def test_a_game_with_symbols_is_shown_by_them_and_only_grouped_by_guesses(tmp_path, c_game):
    trace = record(tmp_path, shutil.copy(c_game.whole, tmp_path / "game"))
    assert all(function for function, _ in locations("stored", trace.path).values())
    sites = trace.json("sites")["sites"]
    assert not any("guess" in call for site in sites for call in site["stack"])
    assert {site["system"] for site in sites if site["stack"][0]["function"] == "open_mixer"} == \
        {"audio"}


def test_an_older_trace_gets_guesses_only_from_the_same_build(tmp_path, c_game, cxx_game):
    game = shutil.copy(c_game.path, tmp_path)
    trace = record(tmp_path, game).path
    stored = locations("stored", trace)
    assert locations("older", trace) == stored
    shutil.copy(cxx_game.path, game)
    assert {guess for _, guess in locations("older", trace).values()} == {Guess()}
    assert locations("older", trace, c_game.path.parent) == stored
    assert run(TOOLS / "trace_guesses", "stored", ROOT / "tests/fixtures/format-2.pht").stdout


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
def test_rust_is_named_by_its_panics_and_its_vectors_are_library_code(tmp_path):
    game = Game(tmp_path, RUST_GAME, "rustc", "-O")
    stack = record(tmp_path, game.path).json("peak")["sites"][0]["stack"]
    guesses = ask(game.path, [call["offset"] for call in stack if call["module"] == "game"])
    assert guesses[0].library
    assert next(guess for guess in guesses if not guess.library)[:2] == ("file", "world.rs")


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
def test_the_growth_of_rust_s_hash_map_is_library_code(tmp_path):
    game = Game(tmp_path, {"main.rs": """
        #[inline(never)] fn index(n: usize) -> std::collections::HashMap<usize, usize> {
            let mut map = std::collections::HashMap::new();
            for i in 0..n { map.insert(i, i); }
            map }
        fn main() { println!("{}", index(std::env::args().count()).len()); }"""}, "rustc", "-O")
    flagged = [name for name, guess in game.guesses().items() if guess.library]
    assert any("reserve_rehash" in name for name in flagged)
    assert not any(name.startswith("main::") for name in flagged)


@pytest.mark.parametrize("mode", ["exe", "pie"])
def test_stripped_go_keeps_its_real_names(tmp_path, mode):
    (tmp_path / "main.go").write_text(
        'package main\n//go:noinline\nfunc spawn() { println("x") }\nfunc main() { spawn() }\n')
    run("go", "build", f"-buildmode={mode}", "-o", "whole", "main.go", cwd=tmp_path,
        env={"GOCACHE": tmp_path / "cache", "GOFLAGS": "", "GOPROXY": "off"})
    start = re.search(r"(\w+) [Tt] main\.spawn$", run("nm", tmp_path / "whole").stdout, re.M)[1]
    run("strip", tmp_path / "whole", "-o", tmp_path / "game")
    answer = subprocess.run([BUILD / "tests/unit/symbols/name_offsets", tmp_path / "game", ""],
                            input=f"{int(start, 16) + 2:x}\n", capture_output=True, text=True)
    assert answer.stdout.split("\t")[:2] == [start.lstrip("0"), "main.spawn"]


@pytest.mark.parametrize("name, module, owner", [
    ("love", "love", "love::image::ImageData"), ("godot", "godot3-server", "core/image.cpp")])
def test_the_largest_block_of_a_shipped_game_is_named_after_images(tmp_path, name, module, owner):
    trace = Trace(tmp_path / "game.pht")
    run(ROOT / "tests/games/workload", name, PANOHEAP, "record", "-o", trace.path, "--",
        env={"WORKLOAD_FRAMES": 260})
    stored = locations("stored", trace.path, module=module)
    guesses = [stored[f"{call['offset']:x}"][1] for call in trace.json("peak")["sites"][0]["stack"]
               if call["module"].startswith(module)]
    assert next(guess.text for guess in guesses if not guess.library) == owner


@pytest.fixture(scope="module")
def large_game(tmp_path_factory):
    return Game(tmp_path_factory.mktemp("large"),
                {**C_GAME, "ballast.c": "const char ballast[2 << 20] = {1};"}, "gcc")


def test_a_large_file_is_read_once(tmp_path, large_game):
    expected = large_game.guesses()
    assert large_game.guesses(cache=tmp_path) == expected
    renamed = tmp_path / "renamed"
    renamed.write_bytes(large_game.path.read_bytes().replace(b"terrain.c", b"terrace.c"))
    assert large_game.guesses(renamed) != expected
    assert large_game.guesses(renamed, cache=tmp_path) == expected


def test_a_damaged_cache_is_made_again(tmp_path, large_game):
    expected = large_game.guesses(cache=tmp_path)
    entry, = (tmp_path / "panoheap/guesses").iterdir()
    sound = entry.read_bytes()
    flipped = [sound[:at] + bytes([sound[at] ^ 0x81]) + sound[at + 1:]
               for at in range(0, len(sound), 7)]
    for damaged in [b"", sound[:40], sound[:-1], sound + b"x", *flipped]:
        entry.write_bytes(damaged)
        assert large_game.guesses(cache=tmp_path) == expected
        assert entry.read_bytes() == sound


def test_an_unusable_cache_is_harmless(tmp_path, large_game):
    expected = large_game.guesses(cache=tmp_path)
    entry, = (tmp_path / "panoheap/guesses").iterdir()
    assert large_game.guesses(cache=entry) == expected
    entry.unlink()
    os.mkfifo(entry)
    assert large_game.guesses(cache=tmp_path) == expected
    entry.unlink()
    entry.mkdir()
    assert large_game.guesses(cache=tmp_path) == expected
    assert list(entry.parent.iterdir()) == [entry]


def test_the_cache_forgets_what_was_not_used_for_a_month(tmp_path, large_game):
    folder = tmp_path / "panoheap/guesses"
    folder.mkdir(parents=True)
    for name, days in {"old": 31, "recent": 29}.items():
        (folder / name).touch()
        os.utime(folder / name, (time.time() - days * 86400,) * 2)
    large_game.guesses(cache=tmp_path)
    assert (folder / "recent").exists() and not (folder / "old").exists()
