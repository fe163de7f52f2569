"""A run's rows as Markdown or JSON."""

import dataclasses
import json
import statistics
from collections.abc import Callable

from .compare import COLUMNS, OWN, PEERS, Row
from .worker import Outcome
from .workloads import GROUPS

SLOW = 0.5  # of the best peer's speed


def best(row: Row, column: str) -> tuple[str, Outcome] | None:
    timed = [(variant, outcome) for variant, outcome in row.cells.get(column, {}).items() if outcome.figures]
    return min(timed, key=lambda pair: pair[1].figures["median_ms"], default=None)


def figure(row: Row, column: str, key: str = "median_ms") -> float | None:
    return winner[1].figures[key] if (winner := best(row, column)) else None


def ratio(row: Row, column: str, own: str = "weft") -> float | None:
    """Returns the speed of one of Weft's columns over another column's."""
    theirs, ours = figure(row, column), figure(row, own)
    return theirs / ours if theirs and ours else None


def ratio_to_best(row: Row, own: str) -> float | None:
    return min(filter(None, (ratio(row, column, own) for column in PEERS)), default=None)


def compared_with(row: Row, column: str) -> list[str]:
    """Returns those of Weft's columns whose speeds stand beside a column's time."""
    if column in OWN:
        return []
    return [own for own in (["weft"] if column == "floor" else OWN) if own in row.cells]


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 999.5 else f"{value:#.3g}".rstrip(".")


def show_ratio(column: str, value: float | None) -> str:
    if value is None:
        return "none"
    return f"{value:.0%}" if column == "floor" else f"{value:.2f}x"


def show_cell(row: Row, column: str) -> str:
    if (time := figure(row, column)) is None:
        statuses = {outcome.status for outcome in row.cells[column].values()}
        return "failed" if "failed" in statuses else "absent" if statuses else ""
    speeds = [ratio(row, column, own) for own in compared_with(row, column)]
    shown = ", ".join(show_ratio(column, speed) for speed in speeds)
    return f"{number(time)} ({shown})" if any(speeds) else number(time)


def show_mean(rows: list[Row], column: str, own: str) -> str:
    """Says how many rows it covers if a failure left some out."""
    ratios = [value for row in rows if (value := ratio(row, column, own))]
    if not ratios:
        return ""
    tried = sum(bool(row.cells[column]) for row in rows)
    mean = f"**{show_ratio(column, statistics.geometric_mean(ratios))}**"
    return mean if len(ratios) == tried else f"{mean} ({len(ratios)} of {tried})"


def table(lines: list[list[str]]) -> str:
    header, *body = lines
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [header, ["---"] * len(header), *body])


def comparison(rows: list[Row]) -> str:
    columns = sorted(
        (column for column in rows[0].cells if any(row.cells[column] for row in rows)),
        key=lambda column: column not in OWN,
    )
    lines = [["Workload", *(COLUMNS[column].title for column in columns)]]
    lines += [[row.workload, *(show_cell(row, column) for column in columns)] for row in rows]
    extras = {
        "Halide's best schedule": [winner[0] if (winner := best(row, "halide")) else "" for row in rows],
        "Which library": [winner[0] if (winner := best(row, "libraries")) else "" for row in rows],
        "Weft's compile time": [number(ms) if (ms := figure(row, "weft", "compile_ms")) else "" for row in rows],
    }
    for title, cells in extras.items():
        if any(cells):
            lines = [[*line, cell] for line, cell in zip(lines, [title, *cells], strict=True)]
    means = [
        ", ".join(filter(None, (show_mean(rows, column, own) for own in compared_with(rows[0], column))))
        for column in columns
    ]
    if any(means):
        lines.append(["Geometric mean", *means, *[""] * (len(lines[0]) - len(means) - 1)])
    return table(lines)


def standing(ratios: dict[str, float]) -> list[str]:
    """Returns the geometric mean, the worst workload and the count of slow ones."""
    worst, slow = min(ratios, key=ratios.__getitem__), sum(value < SLOW for value in ratios.values())
    mean = statistics.geometric_mean(ratios.values())
    return [f"{mean:.2f}x", f"{worst} {ratios[worst]:.2g}x", f"{slow} of {len(ratios)}"]


def summary(rows: list[Row]) -> str:
    """A line for each group and each comparison that the run allows."""
    comparisons: dict[str, Callable[[Row], float | None]] = {
        "Exact shapes over the best peer": lambda row: ratio_to_best(row, "weft"),
        "Any shape over the best peer": lambda row: ratio_to_best(row, "general"),
        "Any shape over exact shapes": lambda row: ratio(row, "weft", "general"),
    }
    lines = [["Group", "Speed of", "Geometric mean", "Worst", f"Under {SLOW}x", "Weft has no time for"]]
    for group, names in GROUPS.items():
        members = [row for row in rows if row.workload in names]
        for (title, speed), own in zip(comparisons.items(), ("weft", "general", "general"), strict=True):
            if ratios := {row.workload: value for row in members if (value := speed(row))}:
                untimed = ", ".join(row.workload for row in members if not figure(row, own))
                lines.append([group, title, *standing(ratios), untimed])
    return table(lines) if len(lines) > 1 else ""


def narrow_rates(rows: list[Row]) -> str:
    rates = {row.workload: row.bytes_moved / ms / 1e6 for row in rows if (ms := figure(row, "weft"))}
    lines = [["Workload", "Weft", "GB/s", "Share of u32's rate"]]
    for row in rows:
        rate, widest = rates.get(row.workload), rates.get("blur_u32")
        share = f"{rate / widest:.0%}" if rate and widest else ""
        lines.append([row.workload, show_cell(row, "weft"), number(rate) if rate else "", share])
    return table(lines)


def remarks(rows: list[Row]) -> str:
    """Every variant that has no time, grouped by the reason."""
    affected: dict[tuple[str, str, str], list[str]] = {}
    for row in rows:
        for column, cell in row.cells.items():
            for variant, outcome in cell.items():
                if not outcome.figures:
                    which = f"{row.workload} ({variant})" if len(cell) > 1 else row.workload
                    affected.setdefault((COLUMNS[column].title, outcome.status, outcome.reason), []).append(which)
    return "\n".join(
        f"- {title}, {status} on {', '.join(names)}: {why}" for (title, status, why), names in affected.items()
    )


def markdown(machine: str, rows: list[Row]) -> str:
    parts = [f"{machine}. Times in ms; in brackets, Weft's speed over that column's: exact shapes, any shape."]
    for group, names in GROUPS.items():
        members = [row for row in rows if row.workload in names]
        if members and group != "narrow":
            parts += [f"### {group.capitalize()}", comparison(members)]
        elif members and "weft" in members[0].cells:
            parts += ["### Narrow types", narrow_rates(members)]
    if overview := summary(rows):
        parts += ["### Summary", overview]
    if compiles := [ms for row in rows if (ms := figure(row, "weft", "compile_ms"))]:
        parts.append(
            f"Weft's compile time: median {number(statistics.median(compiles))} ms, slowest {number(max(compiles))} ms."
        )
    return "\n\n".join(filter(None, [*parts, remarks(rows)]))


def as_json(machine: str, rows: list[Row]) -> str:
    return json.dumps({"machine": machine, "rows": [dataclasses.asdict(row) for row in rows]}, indent=1)


def from_json(text: str) -> tuple[str, list[Row]]:
    run = json.loads(text)
    rows = [Row(**row) for row in run["rows"]]
    for row, saved in zip(rows, run["rows"], strict=True):
        row.cells = {
            column: {variant: Outcome(**outcome) for variant, outcome in cell.items()}
            for column, cell in saved["cells"].items()
        }
    return run["machine"], rows
