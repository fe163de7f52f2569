"""Draws Weft's speed over Halide's best schedule as an SVG: a panel for each run, a bar for each workload."""

import math
import re
import statistics
from dataclasses import dataclass
from html import escape

from . import report
from .compare import Row
from .workloads import GROUPS

LABELS, PANEL, GAP, ROW, BAR, TOP = 128, 290, 24, 18, 11, 64  # pixels
VALUE_ROOM = 40  # beside the longest bar, for its figure
# Mid tones, which read on a white page and on a black one: an image cannot know its page's theme.
INK, WIN, LOSS = "#768390", "#2f81f7", "#e0691b"
MEAN = "geometric mean"


@dataclass
class Panel:
    machine: str
    ratios: dict[str, float | None]  # by workload; None where Weft or Halide has no time


def panels_of(runs: list[tuple[str, list[Row]]]) -> list[Panel]:
    """Runs on one machine and device share a panel."""
    panels: dict[str, Panel] = {}
    for machine, rows in runs:
        ratios = {row.workload: report.ratio(row, "halide") for row in rows if row.cells.get("halide")}
        if not any(ratios.values()):
            raise ValueError(f"no workload has times for both Weft and Halide in the run '{machine}'")
        panels.setdefault(machine, Panel(machine, {})).ratios.update(ratios)
    return list(panels.values())


def title(machine: str) -> str:
    processor, _, gpu = re.sub(r"^Device `.*?` on |\((R|TM)\)| Processor| @ [^\s;]+|;.*", "", machine).partition(
        " with "
    )
    return gpu or processor


def text(x: float, y: float, words: str, anchor: str = "start", bold: bool = False) -> str:
    weight = ' font-weight="600"' if bold else ""
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" text-anchor="{anchor}"{weight}>{escape(words)}</text>'


def bar(origin: float, length: float, y: float, ratio: float, bold: bool) -> list[str]:
    won = length >= 0
    box = f'x="{origin + min(length, 0):.1f}" y="{y - BAR / 2}" width="{abs(length):.1f}" height="{BAR}"'
    figure = text(origin + length + (4 if won else -4), y, f"{ratio:.2f}x", "start" if won else "end", bold)
    return [f'<rect {box} fill="{WIN if won else LOSS}"/>', figure]


def draw(panels: list[Panel]) -> str:
    """The scale is logarithmic and the same in every panel, so half the speed looks as large as twice."""
    groups = [[name for name in names if any(name in panel.ratios for panel in panels)] for names in GROUPS.values()]
    logs = [0, *(math.log(ratio) for panel in panels for ratio in panel.ratios.values() if ratio)]
    scale = (PANEL - 2 * VALUE_ROOM) / max(max(logs) - min(logs), math.log(2))
    lefts = [LABELS + number * (PANEL + GAP) for number in range(len(panels))]
    origins = [left + VALUE_ROOM - min(logs) * scale for left in lefts]
    shapes, y = [text(0, 10, "Weft's speed over Halide's best schedule (log scale)", bold=True)], TOP
    for names in filter(None, groups):
        for name in [*names, MEAN]:
            shapes.append(text(LABELS - 8, y, name, "end", name == MEAN))
            for panel, origin in zip(panels, origins, strict=True):
                timed = [ratio for each in (names if name == MEAN else [name]) if (ratio := panel.ratios.get(each))]
                if timed:
                    ratio = statistics.geometric_mean(timed)
                    shapes += bar(origin, math.log(ratio) * scale, y, ratio, name == MEAN)
                else:
                    shapes.append(text(origin + 4, y, "no time" if name in panel.ratios else "not run"))
            y += ROW
        y += ROW // 2
    for panel, left, origin in zip(panels, lefts, origins, strict=True):
        shapes += [text(left + PANEL / 2, 38, title(panel.machine), "middle", True), text(origin, y, "1.0x", "middle")]
        shapes.append(f'<path d="M{origin:.1f} {TOP - ROW // 2}V{y - ROW // 2}" stroke="{INK}"/>')
    width, height = lefts[-1] + PANEL, y + ROW // 2
    frame = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    style = f'font-family="system-ui, sans-serif" font-size="12" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame} {style}>', *shapes, "</svg>", ""])
