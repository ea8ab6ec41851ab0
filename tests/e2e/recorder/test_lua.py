"""The heap `lua`: every version of Lua, recorded through a small host."""
import functools
import re

import pytest

from harness import IS_ARM, PROGRAMS, build, record, run

LIBRARIES = {"5.1": "lua5.1", "5.2": "lua5.2", "5.3": "lua5.3", "5.4": "lua5.4",
             "jit": "luajit-5.1"}
GAME = PROGRAMS / "lua" / "game.lua"
LUA = ("--heap", "lua")


def build_host(folder, kind, *flags, **options):
    """`kind` is a version, which may be followed by " static"."""
    version, _, static = kind.partition(" ")
    headers = "luajit-2.1" if version == "jit" else LIBRARIES[version]
    library = f"-l:lib{LIBRARIES[version]}.a" if static else f"-l{LIBRARIES[version]}"
    return build("lua/host.c", folder, f"-I/usr/include/{headers}", library, "-lm", *flags,
                 **options)


@pytest.fixture(scope="module")
def host_for(tmp_path_factory):
    return functools.cache(lambda kind: build_host(tmp_path_factory.mktemp("lua"), kind))


@pytest.fixture(scope="module", params=[*LIBRARIES, "5.1 static", "5.4 static", "jit static"])
def host(request, host_for):
    return host_for(request.param)


@pytest.fixture(scope="module")
def game(host):
    return record(host.parent, host, GAME)


def play(folder, host, text, *arguments, **options):
    (folder / "script.lua").write_text(text)
    return record(folder, host, "script.lua", *arguments, **options)


def line_of(label):
    lines = GAME.read_text().splitlines()
    return next(i for i, line in enumerate(lines, 1) if line.endswith(f"-- {label}"))


@functools.cache
def sites_of(trace):
    return trace.json("leaks", *LUA, "--top", "1000")["sites"]


def blamed(site):
    return next(call for call in site["stack"] if not call.get("wrapper"))


def sites_at(trace, line):
    found = [site for site in sites_of(trace)
             if blamed(site).get("script") and blamed(site).get("line") == line]
    return sorted(found, key=lambda site: -site["bytes"])


def heaps_of(trace):
    return {heap["name"]: heap for heap in trace.json("summary")["heaps"]}


def caveats_of(trace, *arguments):
    return [caveat["kind"] for caveat in trace.json("summary", *arguments)["caveats"]]


def assert_agrees_with_lua(trace):
    heap = heaps_of(trace)["lua"]
    assert (heap["kind"], heap["live_bytes"]) == ("script", int(trace.recording.stdout.split()[-1]))


def assert_in_order(site, *wanted):
    """Each of `wanted` is a function's name or a script's line, from the inside out."""
    calls = iter(site["stack"])
    for one in wanted:
        assert any(call["function"] == one or (call.get("script") and call.get("line") == one)
                   for call in calls), (one, site["stack"])


def test_live_bytes_are_what_lua_counts(game):
    assert_agrees_with_lua(game)
    assert caveats_of(game, *LUA) == []


@pytest.mark.parametrize("label, function, least", [
    ("text", "load_text", 100000), ("table", "spawn", 1000 * 150), ("list", "spawn", 1000 * 90),
    ("closure", "make_counter", 1000 * 70), ("mesh", "load_mesh", 200000),
    ("callback", "in_callback", 300000), ("coroutine", "stream", 400000),
    ("task", f"function@game.lua:{line_of('task')}", 600000), ("deep", "descend", 500000),
    *((label, f"function@game.lua:{line_of(label)}", least) for label, least in
      [("other thread", 700000), ("main thread", 800000), ("metamethod", 900000)])])
def test_blocks_are_blamed_on_their_line(game, label, function, least):
    sites = sites_at(game, line_of(label))
    assert sum(site["bytes"] for site in sites) >= least
    assert (blamed(sites[0])["function"], blamed(sites[0])["file"]) == (function, str(GAME))


def test_lines_that_take_turns_are_told_apart(host, tmp_path):
    """In Lua 5.1, these strings are as large as a table."""
    trace = play(tmp_path, host, """if jit then jit.off() end
        collectgarbage("stop") local text = string.rep("x", 35)
        for i = 1000, 1499 do
          local a = {}
          local b = text .. i
          local c = {}
          local d = function() return i end
          local e = {}
        end""")
    for line in (4, 6, 8):
        assert sum(site["blocks"] for site in sites_at(trace, line)) == 500
    assert sum(site["blocks"] for site in sites_at(trace, 7)) == 1000


def test_upvalues_are_blamed_on_their_closure(host, tmp_path):
    """In Lua 5.1, an upvalue is as large as a closure without any, and as a table's first key."""
    trace = play(tmp_path, host, """if jit then jit.off() end
        collectgarbage("stop") local shared = 0
        local function make(a, b, c)
          local t = {}
          local first = function() return a, shared, b end
          t.key = 1
          local second = function() return a, c, shared end
          local third = function() return b end
          t = {key = 1}
        end
        for i = 1, 500 do make(i, i, i) end""")
    assert [sum(site["blocks"] for site in sites_at(trace, line)) for line in range(4, 10)] == \
        [500, 1500, 500, 1000, 500, 1000]


@pytest.mark.parametrize("collector", ["stop", "restart"])
@pytest.mark.parametrize("kind", ["5.1", "5.1 static"])
def test_neighbouring_instructions_are_told_apart(host_for, kind, collector, tmp_path):
    """Lua 5.1 saves no pc for most of these, and some builds keep the previous one as well."""
    lines = ["local a = {}", "local b = {}", "local c = {x = 1}", "local d = {i, i}",
             "local e = {}", "local f = function() end", "local g = function() end", "local h = a",
             "a.key = h", "local j = function() return i end", "local k = {}", "b[1] = k"]
    text = "\n".join([f'collectgarbage("{collector}") for i = 1, 2000 do', *lines, "end"])
    sites = play(tmp_path, host_for(kind), text).json("sites", *LUA, "--top", 100)["sites"]
    found = [sum(site["allocations"] for site in sites if blamed(site).get("script") and
                 blamed(site).get("line") == line) for line in range(2, 2 + len(lines))]
    expected = [2000 * blocks for blocks in (1, 1, 2, 2, 1, 1, 1, 0, 1, 2, 1, 1)]
    # A running collector shrinks the table of strings once.
    assert all(got >= wanted for got, wanted in zip(found, expected)), found
    assert sum(found) - sum(expected) <= (collector == "restart"), found


def test_script_and_native_calls_are_merged_in_order(game):
    def site(label):
        return sites_at(game, line_of(label))[0]

    assert_in_order(site("text"), "load_text", line_of("calls text"), "main")
    assert_in_order(site("mesh"), "make_mesh", "load_mesh", "main chunk", "main")
    assert_in_order(site("callback"), "in_callback", line_of("calls back"), "call_back",
                    "main chunk", "main")
    assert_in_order(site("metamethod"), line_of("metamethod"), line_of("indexes"), "main")
    assert site("deep")["stack"][-1].get("cut")


def test_a_coroutine_s_stack_goes_on_in_its_resumer(game):
    assert_in_order(sites_at(game, line_of("coroutine"))[0], "stream", line_of("resumes"),
                    line_of("resumes"), "main chunk", "main")
    assert_in_order(sites_at(game, line_of("task"))[0], line_of("task"), "run_task", "main chunk")


def test_the_allocator_s_own_calls_stay_in_malloc(host, tmp_path):
    trace = record(tmp_path, host, GAME, "own")
    assert_agrees_with_lua(trace)
    heaps = heaps_of(trace)
    assert 0 <= heaps["malloc"]["live_bytes"] - heaps["lua"]["live_bytes"] < 10000
    assert not any(call.get("script") for site in trace.json("leaks")["sites"]
                   for call in site["stack"])


def test_malloc_s_wrappers_are_judged_as_without_lua(tmp_path):
    """`entity_allocate` also calls Lua, which is no call of malloc's."""
    program = build("lua/wrapper.c", tmp_path, "-O0", "-I/usr/include/luajit-2.1", "-lluajit-5.1")
    for flags in [["--heaps", "malloc"], []]:
        sites = record(tmp_path, program, flags=flags).json("leaks")["sites"]
        assert {blamed(site)["function"] for site in sites} == {"load_a", "load_b", "load_c"}


def test_what_the_game_s_own_code_makes_is_blamed_on_that(game):
    assert {blamed(site)["function"] for site in sites_of(game)
            if not any(call.get("script") for call in site["stack"])} == {"main", "run_script"}


def test_advice_is_to_reuse_what_becomes_garbage(host_for, tmp_path):
    trace = play(tmp_path, host_for("5.4"), """kept = {}
        for frame = 1, 200 do
          for i = 1, 50 do garbage = {} end
          kept[frame] = {}
          end_frame()
        end""")
    item, = trace.json("advise", *LUA)["advice"]
    assert (item["kind"], blamed(item)["line"]) == ("reuse", 3)
    assert "ph_" not in trace.text("advise", *LUA)


def test_budgets_and_systems_take_scripts(host_for, tmp_path):
    trace = record(tmp_path, host_for("5.4"), GAME)
    assert trace.json("systems", *LUA)["systems"][0]["name"] == "game.lua"
    config = tmp_path / "lua.ini"
    config.write_text("[system meshes]\nfunction = load_mesh\nmax_bytes = 100000\n")
    check, = trace.json("check", *LUA, "--config", config, status=1)["checks"]
    assert 200000 < check["measured"] < 220000
    assert "main chunk;load_mesh;make_mesh " in trace.text("export", *LUA, "--format", "folded")


def test_closing_frees_all_as_it_does_without_us(host, tmp_path):
    heaps = heaps_of(record(tmp_path, host, GAME, "close"))
    assert heaps["lua"]["live_bytes"] == 0 < heaps["lua"]["peak_bytes"]
    assert heaps.get("mapped", {}).get("live_bytes", 0) < 100000


def test_states_on_many_threads_are_kept_apart(host, tmp_path):
    trace = play(tmp_path, host, "t = {} for i = 1, 300 do t[i % 50] = {i .. 'x'} end", "threads")
    assert_agrees_with_lua(trace)


def test_the_game_may_wrap_the_allocator_and_refuse(host, tmp_path):
    trace = play(tmp_path, host, "assert(limit_blocks(100000))\n"
                                 "assert(not pcall(make_mesh, 200000))\n"
                                 "t = {} assert(not pcall(function() "
                                 "for i = 1, 1e5 do t[i] = i end end))\n"
                                 "mesh = make_mesh(90000)")
    assert_agrees_with_lua(trace)
    assert sites_at(trace, 4)[0]["bytes"] >= 90000


def test_a_reloaded_chunk_gets_its_own_name(host, tmp_path):
    trace = play(tmp_path, host, """kept = {}
        for i = 10, 29 do
          kept[i] = (loadstring or load)("local m = make_mesh(50000) return m", "@mod" .. i)()
          collectgarbage()
        end""")
    assert sorted(blamed(site)["file"] for site in sites_of(trace) if site["bytes"] >= 50000) == \
        [f"mod{i}" for i in range(10, 30)]


def test_a_sweep_is_a_spike_in_its_frame(host, tmp_path):
    trace = play(tmp_path, host, """if jit then jit.off() end
        collectgarbage("stop")
        for frame = 1, 100 do
          for i = 1, 200 do garbage = {} end
          if frame == 50 then
            local is_done = setmetatable({{}}, {__mode = "v"})
            collectgarbage("restart")
            for i = 1, 1e6 do garbage = {} if not is_done[1] and i > 20000 then break end end
            collectgarbage("stop")
          end
          end_frame()
        end""")
    spikes = trace.json("spikes", *LUA)
    found, = spikes["collections"]
    assert (found["frame"], found["requested"], blamed(found)["line"]) == (50, False, 8)
    assert found["freed_blocks"] >= 10000 and found["duration_ns"] > 0
    assert [frame["frame"] for frame in spikes["frames"]] == [50]


@pytest.mark.parametrize("call", ["collect_in_c", "collectgarbage"])
def test_a_requested_collection_is_timed_though_it_frees_little(host, tmp_path, call):
    trace = play(tmp_path, host, f"""collectgarbage("stop")
        kept = {{}} for i = 1, 100000 do kept[i] = {{}} end
        for frame = 1, 100 do
          if frame == 80 then {call}() collectgarbage("stop") end
          end_frame()
        end""")
    spikes = trace.json("spikes")
    found, = spikes["collections"]
    assert (found["frame"], found["requested"], blamed(found)["line"]) == (80, True, 4)
    frame, = trace.json("spikes", *LUA)["frames"]
    assert 0 < found["duration_ns"] == frame["collection_ns"] <= frame["duration_ns"]
    assert "Lua's garbage collector" in trace.text("spikes")


def test_a_forked_child_has_what_its_parent_held(host, tmp_path):
    trace = play(tmp_path, host, """old, dropped = make_mesh(3000000), make_mesh(1000000)
        go_on_in_child()
        dropped = nil collectgarbage()
        new = make_mesh(2000000)""")
    heap, = [heap for heap in trace.json("summary", "--process", "#2")["heaps"]
             if heap["name"] == "lua"]
    assert heap["live_bytes"] == int(trace.recording.stdout)
    sites = trace.json("peak", *LUA, "--process", "#2")["sites"]
    assert blamed(sites[0])["line"] == 1


def test_errors_and_deep_stacks_do_no_harm(host, tmp_path):
    trace = play(tmp_path, host, """
        local function recurse(n) assert(n < 3000) return {recurse(n + 1)} end
        for round = 1, 3 do
          assert(not pcall(recurse, 0))
          assert(not coroutine.resume(coroutine.create(recurse), 0))
          assert(not pcall(call_back, function() error({round}) end))
          assert(not xpcall(function() return nil .. round end, debug.traceback))
          debug.sethook(function() garbage = {} end, "crl", 3)
          for word in string.gmatch("a b c", "%a") do garbage = word .. round end
          debug.sethook()
          for i = 1, 500 do
            local mark = newproxy and newproxy(true) or setmetatable({}, {__gc = true})
            getmetatable(mark).__gc = function() garbage = {i} end
          end
          collectgarbage()
        end""")
    assert_agrees_with_lua(trace)
    assert "differs" not in trace.recording.stderr


@pytest.mark.parametrize("kind", ["jit", "jit static"])
def test_compiled_code_is_blamed_on_its_loop_and_says_so(host_for, tmp_path, kind):
    trace = play(tmp_path, host_for(kind), """kept = {}
        local function fill()
          for i = 1, 20000 do kept[i] = i .. string.rep("x", 1000) end
        end
        fill()""")
    assert_agrees_with_lua(trace)
    site = sites_at(trace, 2 if IS_ARM else 3)[0]  # there, LuaJIT does not say which loop it is in
    assert site["bytes"] > 19e6
    assert_in_order(site, "[compiled]", "fill", 5, "main")
    assert (caveats_of(trace, *LUA), caveats_of(trace)) == (["script_lines"], [])


def assert_plays(trace):
    assert_agrees_with_lua(trace)
    assert caveats_of(trace, *LUA) == []
    assert_in_order(sites_at(trace, line_of("callback"))[0], "in_callback", "call_back",
                    "main chunk")


@pytest.mark.parametrize("kind, flags", [("5.2 static", ["-rdynamic", "-s"]),
                                         ("5.3 static", ["-no-pie"])])
def test_a_lua_in_the_executable_needs_only_one_table_of_symbols(tmp_path, kind, flags):
    trace = record(tmp_path, build_host(tmp_path, kind, *flags), GAME)
    assert_agrees_with_lua(trace)
    assert blamed(sites_at(trace, line_of("mesh"))[0])["function"] == "load_mesh"


def test_a_lua_that_was_compiled_as_cxx(tmp_path):
    """The host is C, so it links by the names of C, which are then changed to those of C++."""
    archive = run("gcc", "-print-file-name=liblua5.4-c++.a").stdout.strip()
    mangled = set(re.findall(r" T (_Z(\d+)(lua\w+))", run("nm", archive).stdout))
    run("objcopy", *(f"--redefine-sym={symbol}={rest[:int(length)]}"
                     for symbol, length, rest in mangled), archive, tmp_path / "lua.a")
    program = build("lua/host.c", tmp_path, "-I/usr/include/lua5.4", tmp_path / "lua.a",
                    "-lstdc++", "-lm")
    names = {"luaL_newstate": "v", "lua_newstate": "PFPvS_S_mmES_", "lua_close": "P9lua_State",
             "lua_getallocf": "P9lua_StatePPv", "lua_gc": "P9lua_Stateiz"}
    run("objcopy", *(f"--redefine-sym={name}=_Z{len(name)}{name}{parameters}"
                     for name, parameters in names.items()), program)
    assert_plays(record(tmp_path, program, GAME))
    assert_agrees_with_lua(play(tmp_path, program, """
        setmetatable({}, {__gc = function() error("in a finalizer") end})
        assert(not pcall(call_back, function() collectgarbage() error("thrown") end))""", "own"))


def build_plugin(folder, version, *flags):
    return build_host(folder, version, "-shared", "-fPIC", "-Dmain=run_game", *flags,
                      name=f"game{version}.so")


def assert_has_every_state(trace):
    assert heaps_of(trace)["lua"]["live_bytes"] == sum(map(int, trace.recording.stdout.split()))


BESIDE_ANOTHER = "-Wl,--no-as-needed", "-llua5.3"
OWN_ALLOCATOR = "-DluaL_newstate()=new_state(NULL)"


@pytest.mark.parametrize("linking, env", [((), {}), (BESIDE_ANOTHER, {}),
                                          (BESIDE_ANOTHER, {"DEEP": 1}), ((), {"NAMESPACE": 1})],
                         ids=["alone", "beside the game's", "deep", "namespace"])
@pytest.mark.parametrize("making", [[], [OWN_ALLOCATOR]], ids=["luaL_newstate", "lua_newstate"])
def test_two_versions_in_plugins_are_not_mixed(tmp_path, linking, env, making):
    plugins = [build_plugin(tmp_path, version, *making) for version in ("5.1", "5.4")]
    trace = record(tmp_path, build("lua/launcher.c", tmp_path, *linking), GAME, *plugins, env=env)
    assert_has_every_state(trace)
    assert sum(site["bytes"] for site in sites_at(trace, line_of("mesh"))) >= 2 * 200000


def test_a_plugin_without_start_up_code_still_gets_the_game_s_lua(tmp_path):
    (tmp_path / "script.lua").write_text("assert(jit)")
    game = build("lua/launcher.c", tmp_path, "-Wl,--no-as-needed", "-lluajit-5.1")
    plugin = build_plugin(tmp_path, "5.1", "-nostartfiles")
    assert_has_every_state(record(tmp_path, game, "script.lua", plugin))


def test_a_second_version_from_start_up_is_recorded(tmp_path):
    plugin = build_plugin(tmp_path, "5.1", OWN_ALLOCATOR)
    game = build("lua/launcher.c", tmp_path, "-DLINKED", *BESIDE_ANOTHER, plugin)
    assert_has_every_state(record(tmp_path, game, GAME))


def test_a_lua_that_becomes_global_before_the_first_call_wins(tmp_path):
    """LuaJIT's symbols have no versions, so any Lua 5.1 can stand in for it."""
    (tmp_path / "script.lua").write_text("assert(not jit)")
    assert_has_every_state(record(tmp_path, build("lua/launcher.c", tmp_path), "script.lua",
                                  build_plugin(tmp_path, "jit"), timeout=20,
                                  env={"LATE_GLOBAL": "liblua5.1.so.0"}))


def test_too_many_states_are_a_caveat(host_for, tmp_path):
    trace = play(tmp_path, host_for("5.4"), "", "crowd")
    assert heaps_of(trace)["lua"]["live_bytes"] == int(trace.recording.stdout) // 4100 * 4096
    assert (caveats_of(trace, *LUA), caveats_of(trace)) == (["script_unrecorded"], [])
    config = tmp_path / "lua.ini"
    config.write_text("[heap lua]\nmax_bytes = 1 GiB\n")
    trace.json("check", "--config", config, status=2)


@pytest.mark.parametrize("can_wrap", [True, False])
def test_an_unknown_lua_is_never_read(tmp_path, can_wrap):
    library = build("lua/stranger.c", tmp_path, "-shared", "-fPIC", f"-DCAN_WRAP={can_wrap:d}",
                    name="liblua.so")
    trace = record(tmp_path, build("lua/stranger.c", tmp_path, "-DGAME", library))
    if can_wrap:
        assert heaps_of(trace)["lua"]["live_bytes"] == 5000
        assert caveats_of(trace, *LUA) == ["script_lines"]
    else:
        assert "lua" not in heaps_of(trace)
        assert "not in the heap lua" in trace.recording.stderr


def test_a_deep_plugin_without_start_up_code_keeps_its_own_lua(tmp_path):
    """Nothing shows how it was loaded."""
    library = build("lua/stranger.c", tmp_path, "-shared", "-fPIC", "-DCAN_WRAP", name="liblua.so")
    plugin = build("lua/stranger.c", tmp_path, "-shared", "-fPIC", "-nostartfiles", "-DGAME",
                   "-Dmain=run_game", library)
    game = build("lua/launcher.c", tmp_path, *BESIDE_ANOTHER)
    trace = record(tmp_path, game, GAME, plugin, env={"DEEP": 1})
    assert heaps_of(trace)["lua"]["live_bytes"] == 5000


def test_a_lua_that_calls_itself_is_recorded_beside_one_that_is_bound_lazily(tmp_path):
    """The lazy one starts first, which redirects both before the other's imports are looked at."""
    early = build("lua/stranger.c", tmp_path, "-shared", "-fPIC", "-DPLUGIN", "-DCAN_WRAP",
                  "-Dmain=run_game", "-Wl,-z,now", name="liblua.so")
    both = tmp_path / "both.so"
    run("gcc", "-shared", "-o", both, "-Wl,--no-as-needed", early, build_plugin(tmp_path, "5.4"))
    trace = record(tmp_path, build("lua/launcher.c", tmp_path), GAME, both)
    assert heaps_of(trace)["lua"]["live_bytes"] == 5000


@pytest.mark.parametrize("kind", ["5.4", "5.4 static"])
def test_it_can_be_left_out(host_for, tmp_path, kind):
    trace = record(tmp_path, host_for(kind), GAME, flags=["--heaps", "malloc"])
    assert "lua" not in heaps_of(trace)
