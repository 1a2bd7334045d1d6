"""The log odds taken apart: by feature for one row, and by term for many."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._glm import Floats, Model, assemble_csr
from .._io import as_table
from .encoder import Encoder
from .names import Named
from .numbered import Numbered
from .one_row import named_cells
from .terms import Term


def active_features(
    encoder: Encoder | Numbered, coef: Floats, row: Mapping[Any, Any]
) -> dict[str, Floats]:
    """The part of each score that each feature of a row gives."""
    if isinstance(encoder, Numbered):
        known = (k for k in row if k < len(coef) and row[k] and coef[k].any())
        return {f"index {k}": coef[k] * float(row[k]) for k in known}
    if not (names := encoder.names):
        return {}
    cells = zip(names, named_cells(row, names), strict=True)
    named = Named(encoder, as_table({name: [cell] for name, cell in cells}, names))
    parts, taken = {}, {-1}
    for k, term in enumerate(encoder.recipe.linear):
        if (part := coef[k] * float(named.read[term.transforms[0]].keys[0])).any():
            parts[term.name] = part
    for term in encoder.recipe.keyed:
        columns = encoder.term_columns(term, named.read, 1).codes
        for name, k in zip(named.names(term, np.arange(len(columns))), columns, strict=True):
            # A row counts a matrix column once, though two readings' buckets may share a name.
            if k not in taken and coef[k].any():
                parts[name] = parts.get(name, 0) + coef[k]
            taken.add(k)
    return parts


def term_parts(named: Named, coef: Floats, term: Term) -> Floats:
    """A term's part of each score of each row."""
    if term.is_linear:
        reading = term.transforms[0]
        return named.read[reading].keys[:, None] * coef[named.encoder.compiled.slots[reading]]
    codes = named.encoder.term_columns(term, named.read, named.n_rows)
    matrix = assemble_csr([codes], [0], named.n_rows, len(coef), repeats=True)
    return Model(coef, np.zeros(coef.shape[1])).scores(matrix)
