"""The first screen: what the run shows, in plain sentences that link to their evidence."""
import math
from dataclasses import dataclass, replace
from typing import Literal

from panorama import units
from panorama.run import Json, Run, shorten
from panorama.units import counted, error, share, size, time

Tone = Literal["bad", "warn", "good", "plain", "unchecked"]

STEADY_FRAMES_MIN = 8
HITCH_NS_MIN = 4_000_000  # a shorter frame is never felt as a hitch
CAUSES = {"allocator": " The cause is the allocator.", "page_faults": " The cause is page faults.",
          "mapping": " The cause is calls to mmap and its kin.",
          "profiler": " The cause is the profiler.", "other": " Memory is not the cause."}
GROWTH_SHARE = 0.1  # of the peak
NOISE = 0.01  # a smaller change counts as none


@dataclass
class Finding:
    topic: str
    tone: Tone
    headline: str
    detail: str
    link: str


def _top_site(run: Run, ranking: Json, verb: str) -> str:
    site = ranking["sites"][0]
    name = run.top_calls(site["stack"])[0].label
    system = "" if site["system"] in name else f" ({shorten(site['system'], 32)})"
    return f"{shorten(name, 48)}{system} {verb} {size(site['bytes'])}{error(site)}."


def _sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}."


def _corruption(run: Run) -> Finding:
    found = [fault for fault in run["faults"] if fault["kind"] != "forbidden-allocation"]
    if found:
        number = run["fault_count"] - run["forbidden_count"]
        what = "The game's allocators reported" if all(fault["arena"] for fault in found) else \
            "The heap was corrupted:"
        return Finding("corruption", "bad", f"{what} {counted(number, 'fault')}.",
                       _sentence(found[0]["headline"]), "faults")
    if any(caveat["kind"] == "guards_not_run" for caveat in run.blocking_caveats()):
        return Finding("corruption", "warn", "The guards did not check everything.",
                       "They found no corruption in what they saw.", "verdict")
    if any(caveat["kind"] == "faults_elsewhere" for caveat in run["caveats"]):
        return Finding("corruption", "warn", "The trace has faults that this page does not show.",
                       "They are in another process, or outside the range.", "verdict")
    if run["guarded"]:
        return Finding("corruption", "good", "No corruption was found.",
                       "The run was recorded with guards.", "about")
    return Finding("corruption", "unchecked", "Corruption was not checked.",
                   "Record with --guard to look for it.", "about")


def _budgets(run: Run) -> Finding:
    budgets = run["budgets"]
    failed, unjudged, passed = (budgets[key]["count"] for key in ("failed", "unjudged", "passed"))
    judged = failed + unjudged + passed
    if not judged:
        is_part = run["incomplete"] or run.is_attached()
        return Finding("budgets", "unchecked", "No budgets apply.",
                       "panoheap init writes a starter config from "
                       f"{'a whole run' if is_part else 'this trace'}.", "about")
    if failed or unjudged:
        first = budgets["failed" if failed else "unjudged"]["list"][0]
        state = "broken" if failed else "not judged"
        number = failed or unjudged
        subject = first["subject"] if failed else f"{first['subject']}:"
        return Finding("budgets", "bad" if failed else "warn",
                       f"{number} of {counted(judged, 'budget')} {'is' if number == 1 else 'are'} "
                       f"{state}.", _sentence(f"{subject} {first['sentence']}"), "budgets")
    if budgets["defect"]:
        return Finding("budgets", "warn", "The budgets cannot be judged.",
                       _sentence(budgets["defect"]), "budgets")
    return Finding("budgets", "good", "The budget is kept." if passed == 1 else
                   f"All {passed} budgets are kept.", f"They come from {run['config']}.", "budgets")


def _peak(run: Run) -> Finding:
    total, columns = run["total"], run["columns"]
    at = (total["frame"] - columns["first_frame"]) // columns["width"]
    game, _, driver = run["parties"]
    drivers = {one["name"] for one in run["systems"] if one["party"] == "driver"}
    systems = [layer for layer in run["layers"]
               if layer["members"] == 1 and layer["name"] not in drivers]
    detail = ""
    if systems and total["peak_bytes"]:
        largest = max(systems, key=lambda layer: int(layer["bytes"][at]))
        detail = f"{share(largest['bytes'][at], total['peak_bytes'])} of it belongs to " \
                 f"{shorten(largest['name'], 48)}. "
    if total["rss_bytes"]:
        detail += f"Resident memory reaches {size(total['rss_bytes'])}."
    peak = size(total["peak_bytes"]) + error(total)
    if game["peak_bytes"] and driver["bytes_at_peak"]:
        return Finding("peak", "plain", f"The game's own memory peaks at {size(game['peak_bytes'])}"
                       f"{error(game)} in {run.frame(game['peak_frame'])}.",
                       f"With {size(driver['bytes_at_peak'])} in the driver, the whole heap peaks "
                       f"at {peak} in {run.frame(total['frame'])}. {detail}",
                       "peak")
    return Finding("peak", "plain", f"The heap peaks at {peak} in {run.frame(total['frame'])}.",
                   detail, "peak")


def _gpu(run: Run) -> Finding | None:
    gpu = run.figures.get("gpu")
    if not gpu or not gpu["largest"] or run["heap_kind"] == "gpu":
        return None
    about = "about " if gpu["estimated_bytes"] else ""
    largest = gpu["largest"][0]
    return Finding("gpu", "plain", f"GPU memory peaks at {about}{size(gpu['peak_bytes'])} in "
                   f"{run.frame(gpu['peak_frame'])}.",
                   f"The largest part is {size(largest['bytes'] // largest['blocks'])}: "
                   f"{run.resource(largest['stack'])}.", "gpu")


def _growth(run: Run) -> Finding:
    growing, leaks = run["growing"], run["leaks"]
    nothing = "Only suppressed blocks are" if run["suppressed_bytes"] else "Nothing is"
    nothing = "No sample is" if run.is_estimated else nothing
    left = f"{size(leaks['bytes'])}{error(leaks)} is" if leaks["blocks"] else nothing
    is_part = run["incomplete"] or run.is_attached()
    left += f" still live at the end{' of what was recorded' if is_part else ''}."
    if growing["count"]:
        verb = "keeps" if growing["count"] == 1 else "keep"
        return Finding("growth", "warn", f"{counted(growing['count'], 'site')} {verb} growing, by "
                       f"{size(growing['bytes'])}{error(growing)}.",
                       f"{_top_site(run, growing, 'gains')} {left}", "growing")
    grown = run["total"]["growth_bytes"]
    notable = max(GROWTH_SHARE * run["total"]["peak_bytes"],
                  run["total"].get("growth_error_bytes", 0))
    if grown > notable and run["grown"]["sites"]:
        return Finding("growth", "warn",
                       f"The heap grows by {size(grown)}{error(run['total'], 'growth_error_bytes')}"
                       f" over {run.steady_frames()}.",
                       f"{_top_site(run, run['grown'], 'gains')} {left}", "growing")
    if run["steady"]["count"] < STEADY_FRAMES_MIN:
        return Finding("growth", "plain", "The run is too short to show growth.", left, "leaks")
    if run.is_estimated:
        return Finding("growth", "plain", "No site keeps growing by more than the error.", left,
                       "leaks")
    return Finding("growth", "plain" if leaks["bytes"] > GROWTH_SHARE * run["total"]["peak_bytes"]
                   else "good", "No site keeps growing.", left, "leaks")


def _lost(run: Run) -> Finding | None:
    lost = run.figures.get("lost")
    if not lost:
        return None
    if not lost["blocks"]:
        return Finding("lost", "good", "No block is lost.",
                       f"The heap was scanned in {run.frame(run['scan_frame'])}.", "lost")
    return Finding("lost", "warn", f"{size(lost['bytes'])} is lost for good.",
                   f"Nothing points to it. {_top_site(run, lost, 'loses')}", "lost")


def _calls(run: Run) -> Finding:
    steady, sites = run["steady"], run["steady_sites"]
    spread = steady["allocations"]
    if not steady["count"]:
        return Finding("calls", "plain", f"The game makes "
                       f"{counted(run['total']['allocations'], 'allocation')}.",
                       f"No {run.unit} follows the warm-up, so there is no steady state.", "sizes")
    if run.is_estimated and not run.was_paused():
        return Finding("calls", "plain", f"Steady {run.unit}s average about "
                       f"{units.rate(spread['mean'])} allocations." if spread["worst"] else
                       f"No allocation of a steady {run.unit} was sampled.",
                       f"Sampling cannot tell the calls of a single {run.unit}.", "frames")
    if run.was_paused():
        # An average would count the paused frames as frames without a call.
        return Finding("calls", "plain", f"The busiest recorded {run.unit} makes "
                       f"{counted(spread['worst'], 'allocation')}.",
                       "For an average, pick a stretch without a pause with --from and --to.",
                       "frames")
    if not spread["worst"] and run["incomplete"]:
        return Finding("calls", "plain", f"No call was recorded in a steady {run.unit}.",
                       f"The trace may lack those of {run.steady_frames()}.", "frames")
    if not spread["worst"]:
        what = "calls malloc" if run["heap_kind"] == "malloc" else "allocates from this heap"
        return Finding("calls", "good", f"A steady {run.unit} never {what}.",
                       f"There is no allocation in {run.steady_frames()}.", "frames")
    local = run["frame_local"]["blocks"]
    detail = f"The median is {units.count(spread['median'])}, and " \
             f"{run.frame(spread['worst_frame'])} makes {units.count(spread['worst'])}."
    if local:
        detail += f" {share(local, sites['blocks'])} are freed in the same {run.unit}."
    return Finding("calls", "plain", f"Steady {run.unit}s average {units.rate(spread['mean'])} "
                   "allocations.", detail, "steady-calls")


def _hitch(run: Run) -> Finding | None:
    frame = run.worst_frame("hitch", "duration_ns")
    if frame:
        usual = run["steady"]["duration_ns"]["median"]
        is_hitch = frame["duration_ns"] > max(2 * usual, HITCH_NS_MIN)
        wait = frame["wait_ns"]
        waited = f" Its threads waited {time(wait)} for the profiler." if wait else ""
        recorded = " recorded" if run.was_paused() else ""
        spent = f"{time(frame['allocator_ns'])} of{recorded} allocator time and " \
            if run["timed"] else ""
        return Finding("hitch", "warn" if is_hitch else "good",
                       f"The {'worst hitch' if is_hitch else 'slowest frame'} is "
                       f"{time(frame['duration_ns'])}, in frame {frame['frame']}.",
                       f"A typical frame takes {time(usual)}. This one has "
                       f"{spent}{counted(frame['faults'], 'page fault')}.{waited}"
                       f"{CAUSES.get(frame.get('cause', ''), '')}",
                       f"frame-{frame['frame']}")
    if not run["slowest_calls"]:
        return None
    call = run["slowest_calls"][0]
    return Finding("hitch", "plain", f"The slowest call takes {time(call['duration_ns'])}.",
                   f"It is one {call['call']} of {size(call['size'])} in "
                   f"{run.frame(call['frame'])}.", "slowest-calls")


def _failures(run: Run) -> list[Finding]:
    findings = []
    if run["forbidden_count"]:
        first = next(fault for fault in run["faults"] if fault["kind"] == "forbidden-allocation")
        findings.append(Finding("forbidden", "bad", "A no-allocation scope saw "
                                f"{counted(run['forbidden_count'], 'allocation')}.",
                                _sentence(first["headline"]), "faults"))
    if run["failed_calls"]:
        first = run["failures"][0]["first"]
        least = "At least " if run.is_estimated and run["heap_kind"] == "malloc" else ""
        findings.append(Finding("failures", "warn",
                                f"{least}{counted(run['failed_calls'], 'allocation')} failed.",
                                f"One is {first['call']} of {size(first['size'])} in "
                                f"{run.frame(first['frame'])}.", "failures"))
    for arena in [arena for arena in run["arenas"] if arena["failed_allocations"]][:1]:
        when = run.frame(arena["first_failure"]["frame"])
        findings.append(Finding("arenas", "warn",
                                f"The arena {shorten(arena['name'], 48)} ran out.",
                                f"{counted(arena['failed_allocations'], 'allocation')} did not fit,"
                                f" first in {when}.", "arenas"))
    left = run["left_in_ended_arenas"]
    if left["blocks"]:
        were = "was still live when its" if left["blocks"] == 1 else "were still live when their"
        findings.append(Finding("ended-arenas", "plain",
                                f"{counted(left['blocks'], 'block')} {were} arena ended.",
                                _top_site(run, left, "left"), "ended-arenas"))
    return findings


def _changes(run: Run, old: Run) -> list[Finding]:
    findings = []
    for key, error_key, subject, show in (
            ("peak_bytes", "error_bytes", "The peak", size),
            ("allocations", "allocations_error", "The number of allocations", units.count)):
        before, after = old["total"][key], run["total"][key]
        chance = math.hypot(*(one["total"].get(error_key, 0) for one in (old, run)))
        is_same = abs(after - before) <= max(before * NOISE, chance)
        amount = f" by {share(abs(after - before), before)}" if before else ""
        change = "the same" if before == after else "about the same" if is_same else \
            f"{'up' if after > before else 'down'}{amount}"
        findings.append(Finding(f"change-{key}", "plain" if is_same else
                                "warn" if after > before else "good", f"{subject} is {change}.",
                                f"It was {show(before)} in the baseline and is {show(after)} now.",
                                "changes"))
    return findings


def _qualified(run: Run, finding: Finding) -> Finding:
    """Takes away the green tick if a caveat means that the run proves nothing."""
    about = (run, run.baseline) if finding.link == "changes" else (run,)
    if finding.tone == "good" and any(one.blocking_caveats() for one in about if one):
        return replace(finding, tone="plain")
    return finding


def findings(run: Run) -> list[Finding]:
    """The findings of the first screen, with the problems first."""
    if run["empty"]:
        return [Finding("empty", "warn", "No allocation was recorded, so this page proves nothing.",
                        run["process"].get("not_recorded", ""), "about")]
    found = [*(_changes(run, run.baseline) if run.baseline else ()), _corruption(run),
             _budgets(run), *_failures(run), _peak(run), _gpu(run), _growth(run), _lost(run),
             _calls(run), _hitch(run)]
    return sorted((_qualified(run, finding) for finding in found if finding),
                  key=lambda finding: {"bad": 0, "unchecked": 2}.get(finding.tone, 1))
