"""The explorer in a real, headless Chromium, at 1280 by 720. Its first tests use real games."""
import re
import shlex
import signal

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.select import Select

import harness
from explorers import Explorer
from panoramas import MIB, NAMES, draw, record_known, record_names
from puppet import Puppet, eventually

VIEW = "#summary, #measures, #result, #site, #ticks, [aria-pressed=true], select.set"


def play(folder, game, **settings):
    path = folder / f"{game}.pht"
    harness.run(harness.ROOT / "tests/games/workload", game, harness.PANOHEAP, "record", "-o", path,
                "--", env={f"WORKLOAD_{key.upper()}": value for key, value in settings.items()})
    return harness.Trace(path)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("explorer")


@pytest.fixture(scope="module")
def explorer(folder):
    tidy = record_known(folder, 100, "tidy", name="tidy.pht")
    with Explorer(record_known(folder, 100), "--baseline", tidy.path) as running:
        running.address = running.address.partition("#")[0]
        yield running


def settle(browser):
    browser.wait(lambda: browser.run("!document.querySelector("
                                     "'[data-state]:not([data-state=done], [data-state=failed])')"))


def enter(browser, address):
    browser.visit(address, 1280, 720)
    settle(browser)


def click(browser, selector):
    browser.find(selector).click()
    settle(browser)


def point(browser, frame):
    """Returns the actions that go to the middle of a frame."""
    tracks, (first, last) = browser.find("#tracks"), browser.run("run.view")
    x = tracks.rect["width"] * ((frame + 0.5 - first) / (last - first + 1) - 0.5)
    return ActionChains(browser.driver, 0).move_to_element_with_offset(tracks, round(x), 0)


def drag(browser, first, last):
    point(browser, first).click_and_hold().perform()
    point(browser, last).release().perform()
    settle(browser)


def summary(browser):
    settle(browser)
    return browser.texts("#summary > span")[0]


def sites(browser):
    settle(browser)
    return browser.texts("#rows .lead-call > code")


def size_of(text):
    number, unit = re.search(r"([\d.]+) (\w*B)", text).groups()
    return float(number) * 1024 ** "BKMG".index(unit[0])


def test_dragging_over_godot_gives_those_frames_and_a_link_gives_the_same(browser, folder):
    trace = play(folder, "godot", frames=260, bullets=5)
    # This build presents nothing. A hundred slices are each wide enough to hit.
    slices = "--frames", f"time:{trace.json('summary')['process']['duration_ns'] // 100_000}us"
    with Explorer(trace, *slices) as running:
        enter(browser, running.address)
        spike = browser.run("run.whole.jumps[0].frame")
        first, last = spike - 2, min(spike + 2, 100)
        drag(browser, first, last)
        assert browser.run("run.selection") == [first, last]
        for blocks in ("freed", "kept", "allocated"):
            click(browser, f"#measures [value={blocks}]")
            expected = trace.json("select", "--from", first, "--to", last, "--blocks", blocks,
                                  *slices, *["--alive-at", last] * (blocks == "kept"))["sites"]
            assert f" in {sum(site['blocks'] for site in expected):,} block" in summary(browser)
        assert 48 * MIB <= size_of(browser.texts("#rows .amount")[0]) < 49 * MIB
        assert "core/image" in browser.texts("#rows tbody tr")[0]

        click(browser, "#zoom-in")
        click(browser, "[value=flame]")
        click(browser, "#flame-boxes div:nth-child(5)")
        view, link = browser.texts(VIEW), browser.driver.current_url
        assert "Lifetimes" in " ".join(view)
        assert all(url.startswith(running.address) for url in browser.requests())
        enter(browser, link)
        assert browser.texts(VIEW) == view
        assert browser.run("[document.body.scrollWidth, document.body.scrollHeight]") == [1280, 720]


def test_loves_jump_in_frame_500_is_explained_by_another_heap(browser, folder):
    trace = play(folder, "love", frames=520)
    with Explorer(trace) as running:
        enter(browser, running.address)
        point(browser, 500).click().perform()
        assert summary(browser).endswith("allocated in frame 500")
        assert size_of(browser.texts("#rows .amount")[0]) > 15 * MIB
        assert "lua" in browser.texts("#rows tbody tr")[0]
        assert "--heap" in shlex.split(browser.texts("#command code")[0])
        click(browser, "#rows tbody tr")
        click(browser, "#site [value=stack]")
        assert "lua" in browser.texts("#site-stack")[0]

    browser.open(draw(trace))
    browser.find("[data-name=resident] .pin[href^='#jump-500']").click()
    [row, *_] = browser.texts("[id^=jump-500][open] tbody tr")
    assert size_of(row) > 15 * MIB and "lua" in row


def test_every_form_shows_the_selection_and_back_returns(browser, explorer):
    enter(browser, explorer.address)
    drag(browser, 11, 20)
    assert summary(browser) == "36.7 KiB in 70 blocks allocated in frames 11 to 20"
    assert browser.texts("#measures b")[:3] == ["36.7 KiB", "34.2 KiB", "5.43 KiB"]
    assert sites(browser) == ["hand_over", "use_scratch", "lose_name"]
    click(browser, "[value=count]")
    assert sites(browser)[0] == "use_scratch"
    click(browser, "[value=bottom_up]")
    assert browser.texts("#tree code")[:3] == ["use_scratch", "play", "main"]
    click(browser, "[value=top_down]")
    assert browser.texts("#tree code")[-5:-2] == ["main", "play", "use_scratch"]
    click(browser, "[value=flame]")
    assert browser.find("#flame-boxes [aria-label^=use_scratch]").accessible_name == \
        "use_scratch, 50 blocks"
    browser.find("#flame-boxes [aria-label^=play]").send_keys(Keys.ENTER)
    browser.wait(lambda: browser.texts("#site-figures p"))
    browser.press(Keys.DOWN)
    assert browser.run("document.activeElement.textContent") == "use_scratch"
    for _ in range(5):
        browser.driver.back()
    assert sites(browser)[0] == "hand_over"
    browser.driver.back()
    assert summary(browser).endswith("allocated in the whole run")


def test_a_second_cursor_asks_what_is_still_alive_and_filters_narrow_it(browser, explorer):
    enter(browser, explorer.address + "#frames=1-1")
    point(browser, 95).key_down(Keys.SHIFT).click().key_up(Keys.SHIFT).perform()
    assert summary(browser).endswith("allocated in frame 1 and alive at the end of frame 95")
    assert sites(browser) == ["load_world", "pin_page", "lose_name"]
    Select(browser.find("[data-key=system]")).select_by_value("world")
    browser.find("[data-key=max]").send_keys("1 KiB", Keys.ENTER)
    assert sites(browser) == ["pin_page"]
    browser.find("#text").send_keys("no such function", Keys.ENTER)
    settle(browser)
    assert browser.texts("#empty p")[0].startswith("Nothing that passes the filters")
    click(browser, "#empty button")
    assert len(sites(browser)) == 3


def test_the_keyboard_reaches_a_site_and_its_source(browser, explorer):
    enter(browser, explorer.address)
    browser.press(Keys.HOME, Keys.RIGHT)
    ActionChains(browser.driver).key_down(Keys.SHIFT).send_keys(Keys.RIGHT * 2) \
        .key_up(Keys.SHIFT).send_keys(Keys.PAGE_DOWN).perform()
    assert summary(browser).endswith("frames 5 to 7")
    browser.press("j", "z")
    assert sites(browser)[0] == "decode_music" and browser.run("run.view") == [65, 85]
    browser.press("/", Keys.TAB)
    while not browser.run("document.activeElement.matches('#rows tr, #command *')"):
        browser.press(Keys.TAB)
    browser.press(Keys.DOWN, Keys.DOWN, Keys.ENTER)
    settle(browser)
    assert browser.texts("#site-name") == ["use_scratch"]
    assert "allocates 105 blocks" in browser.texts("#site-figures p")[0]
    assert "its own frame" in browser.texts(".histogram")[1]
    browser.find("#site [value=advice]").send_keys(Keys.ENTER)
    assert "ph_frame_" in browser.find("#site-advice pre").text
    browser.find("#site [value=stack]").send_keys(Keys.ENTER)
    assert "malloc(100)" in browser.texts(".listing mark")[0]
    browser.press(Keys.ESCAPE, "t", Keys.ESCAPE)
    assert not browser.texts("#site") and summary(browser).endswith("the whole run")


def test_ranges_and_traces_are_compared(browser, explorer):
    enter(browser, explorer.address + "#frames=11-20")
    click(browser, "#compare")
    assert browser.texts("#empty") == ["Now select the frames to compare with these."]
    drag(browser, 71, 80)
    assert sites(browser) == ["decode_music"] and browser.texts("#rows .amount") == ["+32.0 MiB"]
    click(browser, "#compare")
    click(browser, "#baseline")
    assert sites(browser) == ["decode_music", "use_scratch", "lose_name"]
    assert summary(browser).endswith("in frames 71 to 80 of the baseline")


def test_slow_cancelled_and_failed_queries_say_so(browser, folder):
    with Explorer(record_known(folder, 100, name="slow.pht")) as running:
        enter(browser, running.address)
        running.process.send_signal(signal.SIGSTOP)
        browser.find("[value=freed]").click()
        browser.find("#answer-status[data-state=slow] button").click()
        assert browser.texts("#answer-status span") == ["Cancelled."] and not sites(browser)
        running.process.send_signal(signal.SIGCONT)
        click(browser, "#answer-status button")
        assert summary(browser).endswith("freed in the whole run")

        browser.find("#to").send_keys("500", Keys.ENTER)
        settle(browser)
        assert "has frames 1 to 100" in browser.texts("#answer-status")[0] and not sites(browser)
    click(browser, "[value=alive]")
    assert "Is `panoheap view` still running?" in browser.texts("#answer-status")[0]
    assert all("Failed to load" in line["message"] for line in browser.driver.get_log("browser"))


def test_it_follows_a_recording_from_before_its_first_frame_to_its_end(browser, tmp_path):
    with Puppet(harness.build("record/puppet.c", tmp_path), tmp_path) as game:
        game.do("k")
        eventually(lambda: "keep_one" in game.trace.text("sites", status=None))
        with Explorer(game.trace) as running:
            browser.visit(running.address + "#text=keep_one", 1280, 720)
            browser.wait(lambda: browser.texts("#progress") == ["still recording"])
            game.do("f" + "kf" * 4)
            browser.wait(lambda: browser.texts("#about")[0].startswith("5 frames"))
            browser.wait(lambda: browser.texts("#rows .amount") == ["500 B"])
            game.finish("kf" * 2)
            browser.wait(lambda: not browser.texts("#progress"))
            assert summary(browser).startswith("700 B in 7 blocks")
            assert browser.run("run.whole.heaps[0].bytes.slice(0, 7)") == \
                [row["peak_bytes"] for row in game.trace.json("frames")["frames"][:7]]


def test_names_stay_text(browser, tmp_path):
    with Explorer(record_names(tmp_path)) as running:
        enter(browser, running.address)
        scripts = browser.run("document.scripts.length")
        for key in ("system", "heap"):
            menu = browser.find(f"[data-key={key}]")
            assert {option.text for option in Select(menu).options} >= set(NAMES.values())
        assert browser.texts(".mark span") == list(NAMES.values())
        click(browser, "#rows tbody tr")
        click(browser, "#site [value=stack]")
        assert "<img src=x onerror=alert(1)>.cpp:1" in browser.texts("#site-stack li")[0]
        Select(browser.find("[data-key=heap]")).select_by_visible_text("_\"a\" & 'b'")
        assert summary(browser).startswith("1 B in 1 block")
        assert browser.driver.title == "names · panoheap"
        assert browser.run("[document.scripts.length, document.images.length]") == [scripts, 0]


def test_a_cut_or_empty_trace_says_so(browser, folder, tmp_path):
    cut = tmp_path / "cut.pht"
    cut.write_bytes(record_known(folder, 100, name="whole.pht").path.read_bytes()[:-5])
    with Explorer(harness.Trace(cut)) as running:
        enter(browser, running.address)
        assert "ends early" in browser.texts("#caveats")[0]
    with Explorer(harness.record(tmp_path, "/bin/true")) as running:
        enter(browser, running.address)
        assert browser.texts("#empty")[0].startswith("Nothing in malloc was allocated")


def test_both_pages_show_a_sampled_run_as_estimates(browser, folder):
    program = harness.build("sampling/game.c", folder)
    trace = harness.record(folder, program, 100, name="sampled.pht",
                           flags=["--sample=64KiB", "--sample-seed", 1, "--account", "wait"])
    browser.open(draw(trace, name="sampled.html"))
    assert " ± " in browser.verdict("peak") and " ± " in browser.verdict("growth")
    assert " ± " in next(row for row in browser.texts("#account ~ * tr") if "held by malloc" in row)
    with Explorer(trace, "--frames", "time:1ms") as running:
        enter(browser, running.address)
        assert "sampled about every 64.0 KiB" in browser.texts("#caveats")[0]
        assert re.match(r"[\d.]+ MiB ± [\d.]+ MiB in about ", summary(browser))
        assert " ± " in browser.texts("#rows .amount")[0]
        assert browser.texts("#time") == ["Calls are not timed with --sample"]
