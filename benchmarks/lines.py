"""A line of the report: a figure of ours beside another, and the target for their ratio."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Line:
    work: str
    ours: str
    other: str = ""
    ratio: float | None = None
    at_least: float | None = None
    at_most: float | None = None

    def cells(self) -> list[str]:
        ratio = "" if self.ratio is None else f"{self.ratio:,.{0 if self.ratio >= 100 else 2}f}x"
        return [self.work, self.ours, self.other, ratio, self._target()]

    def _target(self) -> str:
        if self.ratio is not None and self.at_least is not None:
            return f"at least {self.at_least:g}x: {verdict(self.ratio >= self.at_least)}"
        if self.ratio is not None and self.at_most is not None:
            return f"at most {self.at_most:g}x: {verdict(self.ratio <= self.at_most)}"
        return ""


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def speedup(work: str, ours: float, name: str, other: float | None, at_least: float | None) -> Line:
    """How many times faster we are than `name`, whose time is None if it was not run."""
    if other is None:
        return Line(work, duration(ours))
    return Line(work, duration(ours), f"{name}: {duration(other)}", other / ours, at_least)


def cost(work: str, ours: float, name: str, other: float, at_most: float | None) -> Line:
    """Our time as a multiple of another."""
    return Line(work, duration(ours), f"{name}: {duration(other)}", ours / other, at_most=at_most)


def duration(seconds: float) -> str:
    if seconds >= 100:
        return f"{seconds:.0f} s"
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{seconds * 1e6:.3g} µs"


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


def table(header: list[str], rows: list[list[str]]) -> str:
    cells = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(c.replace("|", r"\|") for c in row) + " |" for row in cells)


def line_table(lines: list[Line]) -> str:
    header = ["Work", "clicklogit", "Compared with", "Ratio", "Target"]
    return table(header, [line.cells() for line in lines])
