"""The search: tune the penalties, drop what saves nothing, add crosses, and again."""

import math
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from functools import reduce

from .._glm import Codes
from .._solvers import Settings
from .cases import as_cases
from .crosses import Crosses
from .folds import Folds
from .penalties import tune, tune_together
from .sample import Choice, Members, Sample
from .terms import Design, Term

_FIRST_PENALTY = 10
_COMMON_STEPS, _FIRST_STEPS, _ROUND_STEPS, _ROUNDS = 7, 9, 5, 6
# A step, or a round, that saves under this share of the loss is the last.
_SETTLED, _LEAST_GAIN = 3e-5, 1e-3
# The nats by which tuning or dropping a term flatters the cross-validated loss, as seen on
# generated logs with 50 to 200 clicks.
_OPTIMISM = 0.3


def choose_terms(
    sample: Sample,
    start: Mapping[Members, float],
    required: Set[Members],
    settings: Settings,
    show: bool,
) -> Choice:
    """Choose terms, from those in `start` with their relative penalties and from further crosses.

    The `required` ones, which `start` has too, are always kept. `show` draws a progress bar if
    stderr is a terminal.
    """
    cases = as_cases(sample, settings.fit_intercept, settings.seed)
    folds = Folds(cases, settings.fit_intercept)
    first = _FIRST_PENALTY * folds.dispersion()
    for members, factor in start.items():
        design = cases.designs[members[0]]
        if len(members) > 1:
            design = Design(reduce(Codes.crossed, [cases.designs[j].codes for j in members]))
        # A linear reading is standardised, so its weight is about as large as a category's.
        folds.terms[members] = Term(design, first * (factor if design.values is None else 1))

    def steps(step: Callable[[Folds], float], most: int) -> None:
        enough = _SETTLED * folds.loss() / folds.dispersion()
        for _ in range(most):
            if step(folds) < enough:
                break
        advance()

    def choice(savings: Mapping[Members, float]) -> Choice:
        nat, kept = folds.dispersion(), [m for m in savings if savings[m] > 0 or m in required]
        return Choice(
            1 / (cases.unit * nat),
            {m: _factor(folds.terms[m].penalty / nat, settings.l1_ratio) for m in kept},
            {m: max(savings[m], 0) * cases.copies / folds.n_rows for m in kept},
        )

    with _progress(show) as advance:
        folds.sweep()
        steps(tune_together, _COMMON_STEPS)
        plain = choice(folds.prune(folds.terms.keys()))
        to_beat = folds.loss() - _OPTIMISM * len(start) * folds.dispersion()
        for term in folds.terms.values():
            term.rate, term.last = 1.0, 0.0
        steps(tune, _FIRST_STEPS)
        crosses = Crosses(sample, cases.designs, folds, folds.prune(required), settings.threads)
        for _ in range(_ROUNDS):
            before = folds.loss()
            if not crosses.add():
                break
            steps(tune, _ROUND_STEPS)
            folds.prune(required)
            if folds.loss() > before * (1 - _LEAST_GAIN):
                break
        steps(tune, _ROUND_STEPS)
    savings = folds.prune(required)
    return choice(savings) if folds.loss() < to_beat else plain


@contextmanager
def _progress(show: bool) -> Iterator[Callable[[], object]]:
    # Even a disabled bar would leave a thread behind.
    if not show:
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(desc="choosing terms", total=_ROUNDS + 3, leave=False, delay=1, disable=None) as bar:
        yield bar.update


def convert_penalty(factor: float, old_l1_ratio: float, new_l1_ratio: float) -> float:
    """The factor that, at another L1 ratio, gives the weights the same prior variance."""
    precision = (1 - old_l1_ratio) * factor + (old_l1_ratio * factor) ** 2 / 2
    return _factor(precision, new_l1_ratio) if precision else 0.0


def _factor(precision: float, l1_ratio: float) -> float:
    """The elastic net penalty that is as strong as a Gaussian prior of this precision.

    A Laplace prior of rate `b` has the precision `b^2 / 2`, and the two parts' precisions add.
    """
    l2_ratio = 1 - l1_ratio
    return 2 * precision / (l2_ratio + math.sqrt(l2_ratio**2 + 2 * l1_ratio**2 * precision))
