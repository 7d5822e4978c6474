"""The results as Markdown tables and a chart."""

from __future__ import annotations

import datetime
import math
import statistics
from html import escape
from pathlib import Path

from benchmark.records import TITLES, WARPWELD, Row

FAMILIES = {
    "sampling": "Sampling",
    "pointwise": "Pointwise",
    "model": "Networks",
    "deform": "DeformConv",
    "roi": "RoiAlign",
    "picture": "8-bit pictures",
}
COLOURS = dict.fromkeys(FAMILIES, "#1f6feb") | {"pointwise": "#8250df", "model": "#1a7f37"}


def figure(value: float) -> str:
    """Three significant digits, with no exponent."""
    return f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}" if value > 0 else "0"


def describe_machine(threads: int, remark: str = "") -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    flags = cpu.get("flags", "").split()
    vectors = "AVX-512" if "avx512f" in flags else "AVX2" if "avx2" in flags else "no AVX2"
    return (
        f"{threads} thread{'s' * (threads > 1)}, {cpu.get('model name', 'unknown CPU')} "
        f"({vectors}{remark}), {datetime.date.today()}."
    )


def table(header: list[str], lines: list[list[str]]) -> str:
    """Padded, so that it also reads in a terminal."""
    widths = [max(3, *(len(line[column]) for line in [header, *lines])) for column in range(len(header))]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    padded = (
        [line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])] for line in [header, rule, *lines]
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in padded)


def time_table(rows: list[Row]) -> str:
    engines = [name for name in TITLES if any(name in row.engines for row in rows)]
    lines = []
    for row in rows:
        results = [row.engines.get(name) for name in engines]
        times = [result.failure or figure(result.median_ms) if result else "" for result in results]
        speedup = f"{row.speedup:.2f}x" if row.speedup else "none"
        lines.append([row.task.name, *times, figure(row.floor_ms), speedup])
    return table(["median ms", *(TITLES[name] for name in engines), "floor", "speed-up"], lines)


def summary_table(rows: list[Row]) -> str:
    lines = []
    for family, title in FAMILIES.items():
        members = [row for row in rows if row.task.family == family]
        ratios = [(row.speedup, row.task.name) for row in members if row.speedup]
        if ratios:
            mean = statistics.geometric_mean(ratio for ratio, _ in ratios)
            count = str(len(ratios)) if len(ratios) == len(members) else f"{len(ratios)} of {len(members)}"
            lines.append([title, count, f"{mean:.2f}x", "{:.2f}x ({})".format(*min(ratios))])
    return table(["speed-up", "workloads", "geometric mean", "lowest"], lines)


def cost_table(rows: list[Row]) -> str:
    engines = list(rows[0].costs)
    lines = []
    for row in rows:
        results = [row.costs[name] for name in engines]
        loads = [row.costs[WARPWELD].cached_load_ms, *(result.load_ms for result in results)]
        peaks = [result.peak_memory_bytes / 1e6 for result in results]
        lines.append([row.task.name, *(f"{value:.0f}" if value else "" for value in [*loads, *peaks])])
    loads_header = [f"{TITLES[name]}{' cold' if name == WARPWELD else ''} ms" for name in engines]
    header = ["load time, peak memory", "Warpweld cached ms", *loads_header]
    return table([*header, *(f"{TITLES[name]} MB" for name in engines)], lines)


def markdown(rows: list[Row], conditions: str) -> str:
    wrong = [
        f"- {TITLES[name]} on {row.task.name}: {result.detail}."
        for row in rows
        for name, result in row.engines.items()
        if result.failure == "wrong"
    ]
    parts = [conditions, summary_table(rows), time_table(rows), "\n".join(wrong), cost_table(rows)]
    return "\n\n".join(part for part in parts if part)


def chart(rows: list[Row]) -> str:
    """A bar for each workload, on a logarithmic axis that starts from equal speed."""
    bars = [(row, row.speedup) for row in rows if row.speedup]
    low = math.floor(math.log2(min([1.0, *(ratio for _, ratio in bars)])))
    high = math.ceil(math.log2(max([2.0, *(ratio for _, ratio in bars)])))
    left, span, top, pitch = 230, 400, 44, 22
    bottom = top + pitch * len(bars)

    def x(ratio: float) -> float:
        return round(left + span * (math.log2(ratio) - low) / (high - low), 1)

    def text(at: float, y: float, words: str, style: str = "") -> str:
        return f'<text x="{at}" y="{y}" {style}>{escape(words)}</text>'

    size = f'width="{left + span + 200}" height="{bottom + 30}"'
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
        f'<rect {size} fill="#fff"/>',
        text(
            16, 24, "Warpweld's speed-up over the fastest correct peer", 'font-weight="bold" font-size="15"'
        ),
    ]
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(
            f'<path d="M{x(tick)} {top - 4}V{bottom}" stroke="{"#1f2328" if tick == 1 else "#d0d7de"}"/>'
        )
        parts.append(text(x(tick), bottom + 18, f"{tick:g}x", 'text-anchor="middle"'))
    for position, (row, ratio) in enumerate(bars):
        y, colour = top + pitch * position, COLOURS[row.task.family]
        start, end = sorted((x(1), x(ratio)))
        parts.append(text(left - 10, y + 13, row.task.name, 'text-anchor="end"'))
        parts.append(f'<rect x="{start}" y="{y}" width="{end - start:.1f}" height="16" fill="{colour}"/>')
        parts.append(text(end + 6, y + 13, f"{ratio:.2f}x over {TITLES[row.best_peer or '']}"))
    return "\n".join([*parts, "</svg>\n"])


def replace_section(docs: Path, section: str, body: str, name: str = "performance.md") -> None:
    """Replaces what lies between the section's two markers in a page."""
    page = docs / name
    begin, end = f"<!-- begin {section} -->", f"<!-- end {section} -->"
    before, _, rest = page.read_text().partition(begin)
    _, found, after = rest.partition(end)
    if not found:
        raise SystemExit(f"error: {page} lacks the markers {begin} and {end}")
    page.write_text(f"{before}{begin}\n{body}\n{end}{after}")


def publish(docs: Path, section: str, rows: list[Row], conditions: str) -> None:
    picture = f"performance-{section}.svg"
    replace_section(
        docs, section, f"![The speed-up on each workload]({picture})\n\n{markdown(rows, conditions)}"
    )
    (docs / picture).write_text(chart(rows))
