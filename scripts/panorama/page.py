"""Fills the templates, and packs what the page's scripts need."""
import base64
import datetime
import hashlib
import json
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from panorama import chart, distributions, timelines, units, verdict
from panorama.run import OTHERS, PALETTE, Run, shorten

HERE = Path(__file__).resolve().parent
SCRIPTS = ("common.js", "address.js", "stacks.js", "flamegraph.js",  # which the explorer shares
           "page.js", "tables.js", "timeline.js", "flame.js", "map.js")


def _script_data(run: Run) -> Markup:
    data = {key: run[key] for key in ("frames", "columns", "flames", "catalog")}
    data["marks"] = run["marks"] or run["phases"]
    data["word"] = run.unit
    data["advice"] = {"catalog": run["advice"]["catalog"]}
    data["layers"] = [{**layer, "name": timelines.layer_label(layer), "colour": colour}
                      for layer, colour in zip(run["layers"], (*PALETTE, OTHERS))]
    data["resident"] = {
        "frames": run.figures.get("resident", {}).get("frames", []),
        "kinds": [{key: kind[key] for key in ("name", "colour", "bytes")}
                  for kind in timelines.resident_kinds(run)]}
    data["systems"] = {one["account"]: {"name": one["name"], "colour": run.colour(one["name"])}
                       for one in run["systems"]}
    data["map"] = {"cell_bytes": run["address_map"]["cell_bytes"],
                   "regions": run["address_map"]["regions"],
                   **{moment: run["address_map"][moment]["cells"] for moment in ("peak", "end")}}
    if run.baseline:
        data["baseline"] = {key: run.baseline[key] for key in ("columns", "catalog")}
    text = json.dumps(data, separators=(",", ":"), ensure_ascii=False)
    return Markup(text.replace("<", "\\u003c"))


def _asset(name: str) -> str:
    return (HERE / "assets" / name).read_text(encoding="utf-8")


def prepare() -> Environment:
    """Compiles the templates, which can be done before the figures arrive."""
    environment = Environment(loader=FileSystemLoader(HERE / "templates"), autoescape=True,
                              undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(
        size=units.size, time=units.time, number=units.count, rate=units.rate, share=units.share,
        counted=units.counted, signed=units.signed, shorten=shorten, error=units.error,
        svg=lambda drawing: Markup(chart.inline(drawing)))
    environment.globals.update(timelines=timelines, distributions=distributions, units=units,
                               plot_size=(chart.WIDTH, chart.HEIGHT), ink=chart.INK)
    for name in environment.list_templates():
        environment.get_template(name)
    return environment


def render(environment: Environment, run: Run) -> str:
    chart.configure()
    script = "'use strict';\n" + "".join(_asset(name) for name in SCRIPTS)
    started = datetime.datetime.fromtimestamp(min(run["started_unix_s"], 2 ** 33),
                                              datetime.timezone.utc)
    html = environment.get_template("page.html").render(
        run=run, findings=verdict.findings(run),
        started=f"{started:%Y-%m-%d %H:%M} UTC", style=Markup(_asset("page.css")),
        data=_script_data(run), script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode())
    return html + "\n"
