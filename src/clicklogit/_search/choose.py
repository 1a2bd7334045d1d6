"""The search: tune the penalties, drop what saves nothing, add crosses, and again."""

import math
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import dataclass, replace

from .._solvers import Settings
from .correction import Correction, fit_correction
from .crosses import Crosses
from .folds import Folds
from .penalties import tune, tune_together
from .sample import Members, Sample, expand_sample
from .terms import Term

_FIRST_PENALTY = 10
_COMMON_STEPS, _FIRST_STEPS, _ROUND_STEPS = 7, 9, 5
# The rounds of crosses in a new search, and in one that continues another.
_ROUNDS, _FURTHER_ROUNDS = 6, 2
# A step, or a round, that saves under this share of the loss is the last.
_MIN_STEP_GAIN, _MIN_ROUND_GAIN = 3e-5, 1e-3
# The nats by which tuning or dropping a term flatters the cross-validated loss, as seen on
# generated logs with 50 to 200 clicks.
_OPTIMISM = 0.3


@dataclass(frozen=True)
class Choice:
    """The terms to keep, each with the penalty `factor / C` and the mean log loss that it saves.

    `priors` lets a search on more rows continue. For every term that this one began with or kept,
    it has a precision to start from and the one to stay near. It is None if tuning did not pay.
    """

    C: float
    factors: dict[Members, float]
    saves: dict[Members, float]
    priors: dict[Members, tuple[float, float]] | None = None
    correction: Correction | None = None


def choose_terms(
    sample: Sample,
    start: Mapping[Members, float],
    required: Set[Members],
    settings: Settings,
    earlier: Choice | None = None,
    *,
    adds_crosses: bool = True,
) -> Choice:
    """Choose terms, from those in `start` with their relative penalties and from further crosses.

    The `required` ones, which `start` has too, are always kept. `earlier` is what the same call
    chose on fewer rows.
    """
    cases = expand_sample(sample, settings.fit_intercept, settings.seed)
    folds = Folds(cases, sample.splits, settings.fit_intercept)
    priors = earlier.priors if earlier else None
    n_rounds = _ROUNDS if priors is None else _FURTHER_ROUNDS
    with _show_progress(settings.verbose, n_rounds + 3) as advance:
        plain, loss_to_beat = None, math.inf
        if priors is None:
            _tune_common_penalty(folds, start)
            plain = _read_choice(folds, folds.prune(set(start)), required, settings)
            loss_to_beat = folds.loss() - _OPTIMISM * len(start) * folds.dispersion()
        else:
            _restore_terms(folds, priors)
        advance()
        common = {m: term.common_penalty / folds.dispersion() for m, term in folds.terms.items()}
        _take_steps(folds, tune, _FIRST_STEPS)
        advance()
        savings = folds.prune(required)
        if adds_crosses:
            crosses = Crosses(sample, folds, savings, settings.threads)
            _add_crosses(folds, crosses, required, n_rounds, advance)
            del crosses
        _take_steps(folds, tune, _ROUND_STEPS)
    savings, nat = folds.prune(required), folds.dispersion()
    if plain is not None and folds.loss() >= loss_to_beat:
        choice = plain
    else:
        priors = {members: (common[members], common[members]) for members in start}
        for members, term in folds.terms.items():
            priors[members] = term.penalty / nat, term.common_penalty / nat
        choice = replace(_read_choice(folds, savings, required, settings), priors=priors)
    if not settings.fit_intercept:
        return choice
    l1_rates = {m: settings.l1_ratio * factor * nat for m, factor in choice.factors.items()}
    return replace(choice, correction=fit_correction(folds, savings, l1_rates))


def _tune_common_penalty(folds: Folds, start: Mapping[Members, float]) -> None:
    folds.add_first_terms(start, _FIRST_PENALTY)
    folds.sweep()
    _take_steps(folds, tune_together, _COMMON_STEPS)
    for term in folds.terms.values():
        term.rate, term.last_step = 1.0, 0.0


def _restore_terms(folds: Folds, priors: Mapping[Members, tuple[float, float]]) -> None:
    nat = folds.dispersion()
    for members, (precision, common) in priors.items():
        # The new rows may show what the others did not, and a penalty is slow to fall.
        term = Term(folds.cases.design(members), min(precision, common) * nat)
        term.common_penalty = common * nat
        folds.terms[members] = term
    folds.sweep()
    folds.sweep()


def _add_crosses(
    folds: Folds,
    crosses: Crosses,
    required: Set[Members],
    n_rounds: int,
    advance: Callable[[], object],
) -> None:
    for _ in range(n_rounds):
        before = folds.loss()
        if not crosses.add():
            break
        _take_steps(folds, tune, _ROUND_STEPS)
        folds.prune(required)
        advance()
        if folds.loss() > before * (1 - _MIN_ROUND_GAIN):
            break


def _take_steps(folds: Folds, step: Callable[[Folds], float], max_steps: int) -> None:
    enough = _MIN_STEP_GAIN * folds.loss() / folds.dispersion()
    for _ in range(max_steps):
        if step(folds) < enough:
            break


def _read_choice(
    folds: Folds, savings: Mapping[Members, float], required: Set[Members], settings: Settings
) -> Choice:
    nat, cases = folds.dispersion(), folds.cases
    kept = [members for members, saved in savings.items() if saved > 0 or members in required]
    return Choice(
        C=1 / (cases.unit * nat),
        factors={m: _find_factor(folds.terms[m].penalty / nat, settings.l1_ratio) for m in kept},
        saves={m: max(savings[m], 0) * cases.copies / cases.weights.sum() for m in kept},
    )


@contextmanager
def _show_progress(show: bool, total: int) -> Iterator[Callable[[], object]]:
    # Even a disabled bar would leave a thread behind.
    if not show:
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(desc="choosing terms", total=total, leave=False, delay=1, disable=None) as bar:
        yield bar.update


def convert_penalty(factor: float, old_l1_ratio: float, new_l1_ratio: float) -> float:
    """The factor that, at another L1 ratio, gives the weights the same prior variance."""
    precision = (1 - old_l1_ratio) * factor + (old_l1_ratio * factor) ** 2 / 2
    return _find_factor(precision, new_l1_ratio) if precision else 0.0


def _find_factor(precision: float, l1_ratio: float) -> float:
    """The elastic net penalty that is as strong as a Gaussian prior of this precision.

    A Laplace prior of rate `b` has the precision `b^2 / 2`, and the two parts' precisions add.
    """
    l2_ratio = 1 - l1_ratio
    return 2 * precision / (l2_ratio + math.sqrt(l2_ratio**2 + 2 * l1_ratio**2 * precision))
