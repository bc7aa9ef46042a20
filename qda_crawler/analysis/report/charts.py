"""Charts as inline SVG, drawn by Pygal and coloured by the page's style sheet."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pygal
from lxml import etree
from markupsafe import Markup

from qda_crawler.analysis.report import formats
from qda_crawler.analysis.report.courses import Course, Point
from qda_crawler.analysis.report.metrics import Histogram, round_step, spans

_LOOK = {
    "width": 420,
    "height": 210,
    "margin": 6,
    "margin_right": 30,
    "spacing": 8,
    "show_legend": False,
    "truncate_label": -1,
    "css": (),
    "js": (),
    "style": pygal.style.Style(label_font_size=12, major_label_font_size=12),
}
#: With more points than this, a dot shows only under the pointer.
_DOTTED = 15
#: Room is kept for this many runs, so that the bars of a few are not wide blocks.
_SLOTS = 10
_LONG_FRACTION = re.compile(r"(?<=\.\d)\d+")


def distribution(histogram: Histogram) -> Markup:
    edges = histogram.edges
    chart = pygal.Histogram(**_LOOK, **_count_axis(max(histogram.counts)))
    step = round_step((edges[-1] - edges[0]) / 6)
    if max(len(formats.tick(edge, step, max(-edges[0], edges[-1]))) for edge in edges) > 9:
        step = round_step((edges[-1] - edges[0]) / 3)
    chart.x_labels = _ticks(edges[0], edges[-1], max(step, round_step(0.99 * (edges[-1] - edges[-2]))))
    bars = [
        {"value": (count, low, high), "tooltip": f"{low:,.13g} to under {high:,.13g}: {count:,}"}
        for count, low, high in zip(histogram.counts, edges, edges[1:], strict=False)
    ]
    chart.add("", bars)
    return _inline(chart, "Histogram of the values")


def course(found: Course) -> Markup | None:
    """None unless there are two moments to draw."""
    points = sorted(point for _, line in found.lines for point in line)
    if not points or points[0].day == points[-1].day:
        return None
    low, high = min(point.value for point in points), max(point.value for point in points)
    if not spans(low, high):
        low, high = low - (abs(low) / 20 or 1), high + (abs(high) / 20 or 1)
        if not spans(low, high):
            return None
    step = round_step((high - low) / 5)
    low, high = math.floor(low / step) * step, math.ceil(high / step) * step
    first = points[0].day
    chart = pygal.XY(**_LOOK, range=(low, high), y_labels=_ticks(low, high, step), dots_size=3)
    chart.x_labels = [{"value": point.day - first, "label": label} for point, label in _time_ticks(points)]
    lines = [line for _, line in found.lines]
    if found.quartiles:
        # There and back again: the style sheet fills this outline.
        lines = [lines[0], lines[1] + lines[2][::-1]]
    for line in lines:
        chart.add("", [{"value": (point.day - first, point.value), "tooltip": _tooltip(point)} for point in line])
    dense = max(len(line) for _, line in found.lines) > _DOTTED
    return _inline(chart, "Line chart over time", "quartiles" * found.quartiles + " dense" * dense)


def activity(runs: Sequence[Mapping[str, Any]]) -> Markup | None:
    """Rows added, changed and removed by each run, oldest first."""
    kinds = ("added", "changed", "removed")
    most = max((sum(run[f"rows_{kind}"] for kind in kinds) for run in runs), default=0)
    if len(runs) < 2 or not most:
        return None
    chart = pygal.StackedBar(**_LOOK | {"margin_right": 12}, **_count_axis(most))
    every = math.ceil(len(runs) / 8)
    labels = [str(run["id"]) if index % every == 0 else "" for index, run in enumerate(runs)]
    chart.x_labels = labels + [""] * (_SLOTS - len(runs))
    for kind in kinds:
        counts = [(run["id"], run[f"rows_{kind}"]) for run in runs]
        chart.add("", [{"value": count or None, "tooltip": f"run {run}: {count:,} {kind}"} for run, count in counts])
    return _inline(chart, "Bar chart of rows added, changed and removed by run", "activity")


def _count_axis(most: int) -> dict[str, Any]:
    step = max(1, round_step(most / 5))
    top = math.ceil(most / step) * step
    return {"range": (0, top), "y_labels": _ticks(0, top, step)}


def _ticks(low: float, high: float, step: float) -> list[dict[str, Any]]:
    multiples = range(math.ceil(low / step - 1e-6), math.floor(high / step + 1e-6) + 1)
    return [{"value": index * step, "label": formats.tick(index * step, step, max(-low, high))} for index in multiples]


def _time_ticks(points: Sequence[Point]) -> list[tuple[Point, str]]:
    """Points far enough apart for their labels, which are cut to what the span calls for."""
    days = points[-1].day - points[0].day
    part = slice(0, 10) if days > 5 else slice(5, 16) if days > 0.5 else slice(11, 16 if days > 0.01 else 19)
    ticks: list[tuple[Point, str]] = []
    for point in points:
        label = point.label[part].replace("T", " ") if "T" in point.label else point.label
        if not ticks or (point.day - ticks[-1][0].day >= days * (len(label) + 3) / 43 and label != ticks[-1][1]):
            ticks.append((point, label))
    return ticks


def _tooltip(point: Point) -> str:
    return f"{formats.moment(point.label)}: {formats.rounded(point.value)}"


def _inline(chart: Any, description: str, classes: str = "") -> Markup:
    """Without what only Pygal's own script and styles would use."""
    svg = etree.fromstring(chart.render())
    etree.strip_elements(svg, "{*}defs", "{*}desc", etree.Comment)
    for unused in svg.findall("{*}title") + svg.findall(".//*[@class='guides']/{*}title"):
        unused.getparent().remove(unused)  # type: ignore[union-attr]
    for element in svg.iter():
        for name, value in element.items():
            element.set(name, _LONG_FRACTION.sub("", value))
    del svg.attrib["id"]
    svg.attrib.update({"class": f"chart {classes}".strip(), "role": "img", "aria-label": description})
    return Markup(etree.tostring(svg, encoding="unicode"))
