"""Reads the figures, and writes the page and the chart files."""
import sys
from pathlib import Path

from panorama import files, page
from panorama.run import Run, load


def run(chart_folder: str | None = None, chart_format: str = "png") -> bool:
    templates = page.prepare()
    text = sys.stdin.buffer.read()
    if not text:
        return False
    figures = Run(load(text))
    if chart_folder is not None:
        try:
            files.write(figures, Path(chart_folder), chart_format.lower())
        except OSError as error:
            print(f"panoheap: cannot write {error.filename or chart_folder}: {error.strerror}; "
                  "name another folder with --charts", file=sys.stderr)
            return False
    sys.stdout.buffer.write(page.render(templates, figures).encode())
    return True
