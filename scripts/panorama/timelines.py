"""The charts whose horizontal axis is the frames."""
from collections.abc import Sequence
from dataclasses import replace

from panorama import units
from panorama.chart import ALARM, INK, Chart, Note, Series, Style, round_ticks, value_axis
from panorama.run import OTHERS, PALETTE, Json, Run

BLUE, ORANGE, TEAL, ROSE, SKY = PALETTE[:5]
KIND_COLOURS = {"heap": BLUE, "allocator": ORANGE, "mapping": SKY, "stack": ROSE, "file": TEAL,
                "static": PALETTE[5], "shared": PALETTE[6], "unknown": OTHERS}
SMALL_COLUMNS = 512
PIN_PERCENT = 2  # of a chart's width, which a pin takes for the pointer


def _series(run: Run, label: str, colour: str, values: Sequence[float],
            style: Style = "area") -> Series:
    columns = run["columns"]
    starts = range(columns["first_frame"], columns["last_frame"] + 1, columns["width"])
    edges = [start - 0.5 for start in starts] + [columns["last_frame"] + 0.5]
    return Series(label, colour, style, values, edges)


def _chart(run: Run, name: str, title: str, series: list[Series], show: units.Show,
           highest: float | None = None, limit: int | None = None) -> Chart:
    if highest is None:
        highest = max((max(one.values, default=0) for one in series), default=0)
    left = run["columns"]["first_frame"] - 0.5
    right = max((one.edges[-1] for one in series), default=run["columns"]["last_frame"] + 0.5)
    is_near = limit is not None and limit <= 3 * highest
    top, y_ticks = value_axis(max(highest, (limit or 0) * is_near), show)
    x_ticks = [(tick, str(int(tick))) for tick in round_ticks(left, right, 8) if tick % 1 == 0]
    chart = Chart(name, title, left, right, top, run.unit, x_ticks, y_ticks, series)
    if limit is not None:
        chart.limits = [Note(f"budget {show(limit)}" + ("" if is_near else " ↑"), y=limit)]
    return chart


def _steady_chart(run: Run, name: str, title: str, series: list[Series], figure: str,
                  show: units.Show, limit: int | None = None) -> Chart:
    """Scaled to the steady frames, since a spike at start-up would flatten them."""
    everywhere = max(run["columns"][figure], default=0)
    worst = run["steady"][figure]["worst"] or everywhere
    chart = _chart(run, name, title, series, show, worst, limit)
    if everywhere > chart.top:
        chart.remark = f"Warm-up or shutdown goes off the scale, to {show(everywhere)}."
    return chart


def _add_pins(run: Run, chart: Chart, figure: str, reasons: set[str], show: units.Show) -> Chart:
    chart.pins = [Note(f"{run.frame(frame['frame'])}: {show(frame[figure])}", frame["frame"],
                       frame[figure], f"#frame-{frame['frame']}")
                  for frame in run["notable"] if reasons & set(frame["reasons"])]
    chart.pins.sort(key=lambda pin: -pin.y)
    return chart


def layer_label(layer: Json) -> str:
    return str(layer["name"]) if layer["members"] == 1 else f"{layer['members']:,} other systems"


def heap(run: Run) -> Chart:
    series: list[Series] = []
    sums = [0] * len(run["columns"]["frame"])
    for layer, colour in zip(run["layers"], (*PALETTE, OTHERS)):
        sums = [below + value for below, value in zip(sums, layer["bytes"])]
        series.insert(0, _series(run, layer_label(layer), colour, sums))
    chart = _chart(run, "memory", "Heap by system", series, units.size,
                   limit=run["limits"].get("max_bytes"))
    chart.marks = [Note(mark["name"], mark["frame"]) for mark in run["marks"] or run["phases"]]
    return _add_pins(run, chart, "peak_bytes", {"peak", "surge"}, units.size)


def resident_kinds(run: Run) -> list[Json]:
    """The kinds of resident memory that the run has, from the bottom of the chart up."""
    kinds = run["resident"]["kinds"] if "resident" in run.figures else []
    return [{**kind, "colour": KIND_COLOURS[kind["kind"]]} for kind in kinds if any(kind["bytes"])]


def _resident_by_kind(run: Run) -> Chart:
    series: list[Series] = []
    sums = [0] * len(run["columns"]["frame"])
    for kind in resident_kinds(run):
        sums = [below + value for below, value in zip(sums, kind["bytes"])]
        series.insert(0, _series(run, kind["name"], kind["colour"], sums))
    series.append(_series(run, "resident (RSS)", INK, run["columns"]["rss_bytes"], "line"))
    highest = max(max(one.values, default=0) for one in series)
    chart = _chart(run, "resident", "Resident memory by kind", series, units.size, 1.1 * highest)
    peak = run["resident"]
    chart.pins = [Note(f"{run.frame(peak['frame'])}: {units.size(peak['rss_bytes'])}",
                       peak["frame"], peak["rss_bytes"], "#account")]
    return chart


def _resident_by_heap(run: Run) -> Chart:
    columns = run["columns"]
    series = [_series(run, "heap", BLUE, columns["peak_bytes"])]
    if any(columns["mapped_bytes"]):
        both = [sum(pair) for pair in zip(columns["peak_bytes"], columns["mapped_bytes"])]
        series.insert(0, _series(run, "the game's own mappings", SKY, both))
    if any(columns["rss_bytes"]):
        series.append(_series(run, "resident (RSS)", INK, columns["rss_bytes"], "line"))
    chart = _chart(run, "resident", "Heap, mappings and resident memory", series, units.size)
    touched = max(run["total"]["rss_bytes"], run["total"]["peak_bytes"])
    if run["total"]["rss_bytes"] and chart.top > 3 * touched:
        chart.top, chart.y_ticks = value_axis(1.5 * touched, units.size)
        chart.remark = "Mappings that are mostly untouched go off the scale, to " \
                       f"{units.size(max(columns['mapped_bytes']))}."
    return chart


def _jump_pin(run: Run, jump: Json) -> Note:
    columns, frame = run["columns"], jump["frame"]
    rss = columns["rss_bytes"][(frame - columns["first_frame"]) // columns["width"]]
    return Note(f"{run.frame(frame)}: {jump['heap']} rises by {units.size(jump['bytes'])}", frame,
                rss, f"#{run.jump_anchor(jump)}")


def resident(run: Run) -> Chart:
    """Its pins are also the jumps of the other heaps, which the chart of the heap cannot show."""
    chart = _resident_by_kind(run) if "resident" in run.figures else _resident_by_heap(run)
    # The jumps of one frame keep their order, which has the most telling first.
    highest_first = sorted(run["jumps"], key=lambda jump: -max(
        int(one["bytes"]) for one in run["jumps"] if one["frame"] == jump["frame"]))
    jumps = [_jump_pin(run, jump) for jump in highest_first if jump["heap"] != run["heap"]]
    # A jump often makes the peak of resident memory, whose pin would cover its own.
    candidates, chart.pins = jumps + chart.pins, []
    for pin in candidates:
        if all(abs(chart.x_percent(pin.x) - chart.x_percent(other.x)) > PIN_PERCENT
               for other in chart.pins):
            chart.pins.append(pin)
    return chart


def frame_time(run: Run) -> Chart:
    columns = run["columns"]
    series = [_series(run, "inside the allocator, all threads", ORANGE, columns["allocator_ns"])]
    if run.is_sliced:
        chart = _steady_chart(run, "frame-time", "Allocator time in each slice", series,
                              "allocator_ns", units.time)
        return _add_pins(run, chart, "allocator_ns", {"allocator"}, units.time)
    series.insert(0, _series(run, "frame time", BLUE, columns["duration_ns"]))
    title, shown = ("Frame time", series[:1]) if run.is_estimated else \
        ("Frame time and allocator time", series)
    chart = _steady_chart(run, "frame-time", title, shown, "duration_ns", units.time)
    return _add_pins(run, chart, "duration_ns", {"hitch"}, units.time)


def page_faults(run: Run) -> Chart:
    columns = run["columns"]
    series = [_series(run, "all page faults", ROSE, columns["faults"])]
    if any(columns["major_faults"]):
        series.append(_series(run, "major, read from disk", INK, columns["major_faults"]))
    chart = _steady_chart(run, "page-faults", "Page faults", series, "faults", units.count)
    return _add_pins(run, chart, "faults", {"faults"}, units.count)


def calls(run: Run) -> Chart:
    series = [_series(run, "allocations", TEAL, run["columns"]["allocations"])]
    chart = _steady_chart(run, "calls", f"Allocations in each {run.unit}", series, "allocations",
                          units.count, run["limits"].get("max_allocations_per_frame"))
    return _add_pins(run, chart, "allocations", {"calls"}, units.count)


def account(run: Run, entry: Json, colour: str) -> Chart:
    """A small chart of one system or arena, against its budget and its capacity."""
    whole = _series(run, entry["name"], colour, entry["curve"])
    step = len(whole.values) // SMALL_COLUMNS + 1
    starts = range(0, len(whole.values), step)
    series = replace(whole, values=[max(whole.values[at:at + step]) for at in starts],
                     edges=[whole.edges[at] for at in starts] + [whole.edges[-1]])
    limits = [Note(f"{label} {units.size(value)}", y=value) for label, value in
              (("budget", entry["limits"].get("max_bytes")),
               ("capacity", entry.get("capacity_bytes") or None)) if value is not None]
    highest = max([entry["peak_bytes"], *(limit.y for limit in limits)])
    chart = _chart(run, "account", entry["name"], [series], units.size, highest * 1.15)
    chart.limits = limits
    return chart


def comparisons(run: Run, old: Run) -> list[Chart]:
    def pair(figure: str) -> list[Series]:
        return [_series(old, "before", OTHERS, old["columns"][figure]),
                _series(run, "after", ALARM if run["total"][figure] > old["total"][figure]
                        else BLUE, run["columns"][figure], "line")]

    busiest = max(side["steady"]["allocations"]["worst"] for side in (run, old))
    return [_chart(run, "memory-change", "Heap, before and after", pair("peak_bytes"), units.size,
                   limit=run["limits"].get("max_bytes")),
            _chart(run, "calls-change", f"Allocations in each {run.unit}, before and after",
                   pair("allocations"), units.count, busiest or None)]
