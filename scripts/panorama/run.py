"""One run's figures, and how the page names its frames, systems and stacks."""
import json
import re
from dataclasses import dataclass
from typing import Any

from panorama import units

Json = dict[str, Any]

# Paul Tol's and Okabe and Ito's colours, which the colour-blind can tell apart on light and dark.
PALETTE = ("#4477aa", "#e69f00", "#44aa99", "#cc6677", "#88ccee", "#aa4499", "#ddcc77", "#117733")
BUSY_PALETTE = ("#ee7733", "#8877dd", "#99aa33", "#ee99aa", "#0099bb", "#aa7744")
OTHERS = "#a4abb6"
TEXT_MAX = 4000

_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code:02x}" if code < 0x80 else f"\\u{code:04x}"


def _escape_strings(entry: Json) -> Json:
    for key, value in entry.items():
        if isinstance(value, str):
            entry[key] = "\n".join(map(_printable, value.split("\n"))) if key == "code" \
                else _printable(value)
        elif key in ("files", "notices", "cautions"):
            entry[key] = [_printable(text) for text in value]
        elif key == "names":
            entry[key] = [[_printable(text) for text in name] for name in value]
    return entry


def _printable(text: str) -> str:
    return shorten(_UNPRINTABLE.sub(_escape, text), TEXT_MAX)


def load(text: bytes) -> Json:
    """Escapes control characters and direction overrides in every text from the game."""
    figures: Json = json.loads(text, object_hook=_escape_strings)
    return figures


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length // 2]}…{text[1 - length // 2:]}"


@dataclass(frozen=True)
class CallSite:
    label: str
    function: str
    source: str


class Run:
    def __init__(self, figures: Json, part: str = "") -> None:
        self.figures = figures
        self.part = part  # the JSON key of its catalog's parent: "", "baseline" or "advice"
        self.is_sliced: bool = figures["frame_source"] == "time"
        self.unit = "slice" if self.is_sliced else "frame"  # what the page calls a step of time
        self.is_estimated: bool = figures.get("estimated", False)  # the heap was sampled
        self.baseline = Run(figures["baseline"], "baseline") if "baseline" in figures else None
        self._colours = {layer["name"]: colour
                         for layer, colour in zip(figures.get("layers", ()), PALETTE)}
        # Systems with many calls but few bytes fill the flame graph, so they need colours too.
        busy = [one for one in figures.get("systems", ()) if one["name"] not in self._colours]
        busy.sort(key=lambda one: -int(one["allocations"]))
        self._colours.update(zip((one["name"] for one in busy), BUSY_PALETTE))

    def __getitem__(self, key: str) -> Any:
        return self.figures[key]

    def with_advice_catalog(self) -> "Run":
        """The same run, with the catalog to which the stacks of its advice refer."""
        return Run({**self.figures, "catalog": self["advice"]["catalog"]}, "advice")

    def colour(self, system: str) -> str:
        return self._colours.get(system, OTHERS)

    @staticmethod
    def game_first(ranked: list[Json]) -> list[Json]:
        """Leads with the game's three largest; more would hide a large library."""
        leading = [entry for entry in ranked if entry["party"] == "game"][:3]
        return leading + [entry for entry in ranked if entry not in leading]

    def frame(self, number: int) -> str:
        if number > self["frames"]:
            runs_on = self.is_attached() and self["process"]["ending"] == "running"
            return "the last moment" if runs_on else "shutdown"
        return f"{self.unit} {number}" if number else "the parent process"

    def frames(self, first: int, last: int) -> str:
        if first >= last:
            return self.frame(first)
        if last > self["frames"] or not first:
            return f"{self.frame(first)} to {self.frame(last)}"
        return f"{self.unit}s {first} to {last}"

    def steady_frames(self) -> str:
        return self.frames(self["steady"]["first"], self["steady"]["last"])

    def shows_all_frames(self) -> bool:
        return bool(self["from"] == 1 and self["to"] > self["frames"])

    def is_attached(self) -> bool:
        """Whether the blocks from before the recording are unknown."""
        return any(caveat["kind"] == "attached" and not caveat.get("baseline")
                   for caveat in self["caveats"])

    def blocking_caveats(self) -> list[Json]:
        """The caveats that keep this run from passing a check."""
        return [caveat for caveat in self["caveats"] if caveat["prevents_pass"]]

    def was_paused(self) -> bool:
        """Whether recording was paused in any frame that the page shows."""
        return bool(self["total"]["paused_ns"])

    def length(self) -> str:
        if self.is_sliced:
            return f"{units.counted(self['frames'], 'time slice')} of " \
                   f"{units.time(self['slice_ns'])}"
        return f"{units.counted(self['frames'], 'frame')} in " \
               f"{units.time(self['process']['duration_ns'])}"

    def top_calls(self, stack: int) -> list[CallSite]:
        """The few innermost calls that a table shows for a stack; at least one."""
        catalog = self["catalog"]
        places = []
        for number in catalog["stacks"][stack]["leads"]:
            name, file, line = catalog["places"][number][:3]
            label, function, module = catalog["names"][name]
            source = shorten(catalog["files"][file].rpartition("/")[2], 60)
            places.append(CallSite(label, function or label,
                                   f"{source}:{line}" if source and line else
                                   function if module == "guessed" else source or module))
        return places or [CallSite("[no stack]", "[no stack]", "")]

    def resource(self, stack: int) -> str:
        """What a block of the heap gpu is; empty for any other heap."""
        return str(self["catalog"]["stacks"][stack].get("resource", ""))

    def worst_frame(self, reason: str, figure: str) -> Json | None:
        frames: list[Json] = [frame for frame in self["notable"] if reason in frame["reasons"]]
        frames.sort(key=lambda frame: -int(frame[figure]))
        return frames[0] if frames else None

    def jump_anchor(self, jump: Json) -> str:
        """Several heaps may jump in one frame."""
        twins = [one for one in self["jumps"] if one["frame"] == jump["frame"]]
        return f"jump-{jump['frame']}" + (f"-{twins.index(jump) + 1}" if jump != twins[0] else "")

    def changed_systems(self) -> list[Json]:
        """Called on a baseline: the systems of both runs, by how much their peak changed."""
        return sorted(self["pairs"], key=lambda pair: [
            -abs(pair["new"][key] - pair["old"][key]) for key in ("peak_bytes", "allocations")])

    def peak_rss_column(self) -> Json:
        """The chart column with the highest RSS, and its heap and mapped bytes."""
        columns = self["columns"]
        at = columns["rss_bytes"].index(max(columns["rss_bytes"]))
        return {key: columns[key][at] for key in ("frame", "rss_bytes", "peak_bytes",
                                                  "mapped_bytes")}
