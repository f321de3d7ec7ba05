"""The results, and their table in Markdown."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Unit:
    name: str
    size: float

    def show(self, value: float) -> str:
        number = value / self.size
        decimals = 0 if number >= 100 else 1 if number >= 10 else 2
        return f"{number:,.{decimals}f} {self.name}"


MICROSECONDS, MILLISECONDS = Unit("µs", 1e-6), Unit("ms", 1e-3)
KIB, MIB = Unit("KiB", 1 << 10), Unit("MiB", 1 << 20)
PERCENT = Unit("%", 0.01)
LACKING = "no HTTP/2"


def paired_ratios(ours: Sequence[float], theirs: Sequence[float]) -> list[float]:
    return [one / other for one, other in zip(ours, theirs) if other > 0]


@dataclass(frozen=True)
class Row:
    label: str
    unit: Unit
    figures: dict[str, list[float]]  # by proxy, one for each round; none if it lacks the protocol
    target: float  # the most that the ratio may be, or in a row without ratios, the figure
    ratios: list[float] | None = None

    def figure_cell(self, name: str) -> str:
        if name not in self.figures:
            return ""
        return self.unit.show(statistics.median(self.figures[name])) if self.figures[name] else LACKING

    def ratio_cell(self) -> str:
        if not self.ratios:
            return ""
        return f"{statistics.median(self.ratios):.2f} ({min(self.ratios):.2f} to {max(self.ratios):.2f})"

    def target_cell(self) -> str:
        if self.ratios is None:
            [figures] = self.figures.values()
            shown = f"{self.target / self.unit.size:g} {self.unit.name}"
            is_missed = statistics.median(figures) > self.target
        else:
            shown = str(self.target)
            is_missed = bool(self.ratios) and round(statistics.median(self.ratios), 2) > self.target
        return f"≤ {shown}, **missed**" if is_missed else f"≤ {shown}"


def markdown(rows: Sequence[Row]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row.figures))
    lines = [["", *names, "Ratio (range)", "Target"]]
    lines += [[row.label, *map(row.figure_cell, names), row.ratio_cell(), row.target_cell()] for row in rows]
    lines.insert(1, ["---", *["--:"] * (len(names) + 1), "---"])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
