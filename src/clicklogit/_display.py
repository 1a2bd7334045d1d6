"""A table for people, as text or as HTML. Users' text stays text in both."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from html import escape

MAX_ROWS = 40
_BAR_WIDTH_EM = 8


@dataclass(frozen=True)
class Table:
    """Rows of cells under a header. Pass users' text through `printable` first.

    The last `n_text_columns` cells of a row are words, and the others are numbers. In HTML, each of
    the first rows may have a bar of a length from 0 to 1, and the `shaded` rows stand out.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    n_text_columns: int = 1
    bars: Sequence[float] = ()
    shaded: Collection[int] = field(default_factory=set)

    def head(self, n_rows: int = MAX_ROWS) -> "Table":
        """The first rows, and one that counts the others."""
        first = replace(self, rows=self.rows[:n_rows], bars=self.bars[:n_rows])
        return first.note_omitted(len(self.rows) - len(first.rows))

    def note_omitted(self, n_rows: int) -> "Table":
        """With a last row that counts those that were left out, if any were."""
        if not n_rows:
            return self
        last = [""] * (len(self.header) - 1) + [f"and {n_rows:,} more"]
        return replace(self, rows=[*self.rows, last])

    def to_text(self) -> str:
        """Numbers are set to the right. Words come last, so that a long one shifts nothing."""
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        n_numbers = len(self.header) - self.n_text_columns

        def format_line(cells: Sequence[str]) -> str:
            numbers = map(str.rjust, cells[:n_numbers], widths)
            words = map(str.ljust, cells[n_numbers:-1], widths[n_numbers:])
            return "  ".join([*numbers, *words, cells[-1]])

        return "\n".join(map(format_line, lines))

    def to_html(self) -> str:
        """Words come first, then the bar, then the numbers."""
        lines = [f"<tr>{self._format_cells(self.header, 'th', 0)}</tr>\n"]
        for number, row in enumerate(self.rows):
            bar = self.bars[number] if number < len(self.bars) else 0
            shade = ' style="background: #fdeccb"' if number in self.shaded else ""
            lines.append(f"<tr{shade}>{self._format_cells(row, 'td', bar)}</tr>\n")
        return f"<table>{''.join(lines)}</table>"

    def _format_cells(self, row: Sequence[str], tag: str, bar: float) -> str:
        numbers, words = row[: -self.n_text_columns], row[-self.n_text_columns :]
        cells = [f'<{tag} style="text-align: left">{escape(word)}</{tag}>' for word in words]
        if self.bars:
            style = f"width: {_BAR_WIDTH_EM * bar:.2f}em; height: .7em; background: #4682b4"
            room = f"min-width: {_BAR_WIDTH_EM}em"
            cells.append(f'<{tag} style="{room}"><div style="{style}"></div></{tag}>')
        cells += [f"<{tag}>{escape(number)}</{tag}>" for number in numbers]
        return "".join(cells)


def wrap_for_notebook(*parts: str) -> str:
    """The classes keep MathJax from reading the text between two dollar signs as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'
