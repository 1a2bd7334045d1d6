"""Tables as HTML, in which users' text stays text, and a recipe as a notebook shows it."""

from collections.abc import Collection, Sequence
from html import escape

from .._io import printable
from .recipe import Recipe

MOST_ROWS = 40
Lines = list[list[str]]


def table_html(
    lines: Lines, texts: int = 1, bars: Sequence[float] = (), shaded: Collection[int] = ()
) -> str:
    """A header and rows. The last `texts` cells of each line are words, and are shown first.

    `bars` has a length from 0 to 1 for each of the first rows. `shaded` numbers rows from 0.
    """
    rows = []
    for k, line in enumerate(lines, -1):
        tag = "th" if k < 0 else "td"
        cells = [f'<{tag} style="text-align: left">{escape(x)}</{tag}>' for x in line[-texts:]]
        cells += [f"<{tag}>{escape(x)}</{tag}>" for x in line[:-texts]]
        if bars:
            width = 8 * bars[k] if 0 <= k < len(bars) else 0
            style = f"width: {width:.2f}em; height: .7em; background: #4682b4"
            cells.insert(
                texts, f'<{tag} style="min-width: 8em"><div style="{style}"></div></{tag}>'
            )
        shade = ' style="background: #fdeccb"' if k in shaded else ""
        rows.append(f"<tr{shade}>{''.join(cells)}</tr>\n")
    return f"<table>{''.join(rows)}</table>"


def shortened(lines: Lines, most: int = MOST_ROWS) -> Lines:
    """A header and its first rows, and a line that counts the others."""
    others = len(lines) - 1 - most
    last = [*[""] * (len(lines[0]) - 1), f"and {others:,} more"]
    return [*lines[: most + 1], last] if others > 0 else lines


def for_notebook(*parts: str) -> str:
    """The classes keep MathJax from reading the text between two dollar signs as a formula."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def recipe_html(recipe: Recipe) -> str:
    kinds: dict[str, list[str]] = {}
    for reading in recipe.transforms:
        kinds.setdefault(reading.column, []).append(reading.kind)
    columns = [["column", "role", "read as"]]
    for column in sorted(recipe.columns, key=lambda column: column.name not in kinds):
        unread = printable(column.reason or ("ignored" if column.role == "ignore" else "dropped"))
        read_as = ", ".join(kinds.get(column.name, [f"({unread})"]))
        role = ":".join(filter(None, (column.role, column.spelling)))
        columns.append([printable(column.name), role, read_as])
    terms = [["weights", "penalty", "term"]]
    terms += [[f"{term.size:,}", f"{term.penalty:.3g}", term.name] for term in recipe.terms]
    hashed = f", hashed into 2^{recipe.bits} columns" if recipe.bits else ""
    return for_notebook(
        f"<p><b>Recipe</b>: {len(recipe.terms):,} terms of {len(kinds):,} columns{hashed}</p>",
        table_html(shortened(columns), texts=3),
        table_html(shortened(terms)),
    )
