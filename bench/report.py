"""A run's rows as Markdown or JSON."""

import dataclasses
import json
import statistics

from .compare import COLUMNS, Row
from .worker import Outcome
from .workloads import GROUPS


def best(row: Row, column: str) -> tuple[str, Outcome] | None:
    timed = [(variant, outcome) for variant, outcome in row.cells.get(column, {}).items() if outcome.figures]
    return min(timed, key=lambda pair: pair[1].figures["median_ms"], default=None)


def figure(row: Row, column: str, key: str = "median_ms") -> float | None:
    return winner[1].figures[key] if (winner := best(row, column)) else None


def ratio(row: Row, column: str) -> float | None:
    """Weft's speed over the column's."""
    theirs, ours = figure(row, column), figure(row, "weft")
    return theirs / ours if theirs and ours else None


def number(value: float) -> str:
    return f"{value:.0f}" if value >= 999.5 else f"{value:#.3g}".rstrip(".")


def show_ratio(column: str, value: float) -> str:
    return f"{value:.0%}" if column == "floor" else f"{value:.2f}x"


def show_cell(row: Row, column: str) -> str:
    if (time := figure(row, column)) is None:
        statuses = {outcome.status for outcome in row.cells[column].values()}
        return "failed" if "failed" in statuses else "absent" if statuses else ""
    speed = ratio(row, column) if column != "weft" else None
    return f"{number(time)} ({show_ratio(column, speed)})" if speed else number(time)


def show_mean(rows: list[Row], column: str) -> str:
    """Says how many rows it covers if a failure left some out."""
    ratios = [value for row in rows if (value := ratio(row, column))]
    if column == "weft" or not ratios:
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
        key=lambda column: column != "weft",
    )
    lines = [["Workload", *(COLUMNS[column].title for column in columns)]]
    lines += [[row.workload, *(show_cell(row, column) for column in columns)] for row in rows]
    extras = {
        "Halide's best schedule": [winner[0] if (winner := best(row, "halide")) else "" for row in rows],
        "Weft's compile time": [number(ms) if (ms := figure(row, "weft", "compile_ms")) else "" for row in rows],
    }
    for title, cells in extras.items():
        if any(cells):
            lines = [[*line, cell] for line, cell in zip(lines, [title, *cells], strict=True)]
    means = [show_mean(rows, column) for column in columns]
    if any(means):
        lines.append(["Geometric mean", *means, *[""] * (len(lines[0]) - len(means) - 1)])
    return table(lines)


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
    parts = [f"{machine}. Times in ms; in brackets, Weft's speed over that column's."]
    for group, names in GROUPS.items():
        members = [row for row in rows if row.workload in names]
        if members and group != "narrow":
            parts += [f"### {group.capitalize()}", comparison(members)]
        elif members and "weft" in members[0].cells:
            parts += ["### Narrow types", narrow_rates(members)]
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
