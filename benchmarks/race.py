"""The search, the same for every solver, for its cheapest whole fit that ends near the optimum."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial

from .contenders import DECADE, Contender
from .lines import duration
from .problem import ACCURACY, Problem
from .worker import Failed, Worker

MAX_TRIALS = 14
MAX_TIMEOUTS = 2
RESOLUTION = 1.07  # the search ends when a miss and a hit are this close
HOPELESS = 3
REMATCH_SECONDS, MAX_REMATCHES = 6, 20
DEFAULT_FIT_SECONDS = 1.5  # are spent on repeating one


@dataclass
class Trial:
    effort: int
    setting: str
    seconds: float
    objective: float


@dataclass
class Entry:
    """One solver's trials, and why it stopped if none of them hit."""

    name: str
    trials: list[Trial] = field(default_factory=list)
    verdict: str = ""
    # A fit that stops by the solver's own defaults, if one was run and ended in time.
    default: Trial | None = None

    @classmethod
    def from_json(cls, saved: dict) -> "Entry":
        default = Trial(**saved["default"]) if saved["default"] else None
        trials = [Trial(**trial) for trial in saved["trials"]]
        return cls(saved["name"], trials, saved["verdict"], default)

    def best(self, optimum: float) -> Trial | None:
        hits = [trial for trial in self.trials if trial.objective <= optimum * (1 + ACCURACY)]
        return min(hits, key=lambda trial: trial.seconds, default=None)


@dataclass(frozen=True)
class Goal:
    optimum: float
    limit: float  # give up once a fit takes this many seconds and still misses
    record: float = math.inf  # the seconds to beat

    def shortfall(self, trial: Trial) -> float:
        """The logarithm of a trial's distance over the target's: at most 0 for a hit."""
        return math.log(max(trial.objective / self.optimum - 1, 1e-9) / ACCURACY)


def race(contender: Contender, problem: Problem, goal: Goal) -> Entry:
    """Search the contender's efforts, and repeat its best one if that is near the record."""
    entry = Entry(contender.name)
    with Worker(lambda: _timed(contender, problem)) as worker:

        def attempt(effort: int) -> Trial:
            seconds, objective = worker.call(effort, limit=1.3 * goal.limit + 0.3)
            entry.trials.append(Trial(effort, contender.setting(effort), seconds, objective))
            return entry.trials[-1]

        try:
            entry.verdict = search(attempt, contender.first_tolerance is None, goal)
            best = entry.best(goal.optimum)
            if best and best.seconds < max(RESOLUTION * goal.record, 0.1):
                effort = min(trial.effort for trial in entry.trials if goal.shortfall(trial) <= 0)
                for _ in range(4 if best.seconds < 0.5 else 2 if best.seconds < 2 else 1):
                    attempt(effort)
        except (Failed, TimeoutError) as error:
            entry.verdict = f"failed: {error}"
    return entry


def rematch(finalists: list[tuple[Contender, Entry]], problem: Problem, goal: Goal) -> None:
    """Repeat each one's least effort that hit. They take turns, so a slow spell falls on all."""
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(partial(_timed, c, problem))) for c, _ in finalists]
        hits = [[t for t in entry.trials if goal.shortfall(t) <= 0] for _, entry in finalists]
        slowest = max(min(trial.seconds for trial in own) for own in hits)
        for _ in range(min(max(int(REMATCH_SECONDS / slowest), 2), MAX_REMATCHES)):
            for worker, own, (contender, entry) in zip(workers, hits, finalists, strict=True):
                effort = min(trial.effort for trial in own)
                entry.trials.append(Trial(effort, contender.setting(effort), *worker.call(effort)))


def default_fit(contender: Contender, problem: Problem, limit: float) -> Trial | None:
    """The fastest of a few fits that stop by themselves, unless one fails or passes `limit`."""
    trials: list[Trial] = []
    with Worker(partial(_timed, contender, problem)) as worker, suppress(Failed, TimeoutError):
        while len(trials) < 5 and sum(trial.seconds for trial in trials) < DEFAULT_FIT_SECONDS:
            trials.append(Trial(0, "default", *worker.call(None, limit=limit)))
    return min(trials, key=lambda trial: trial.seconds, default=None)


def _timed(contender: Contender, problem: Problem) -> Callable[[int | None], tuple[float, float]]:
    fit = contender.prepare(problem)

    def run(effort: int | None) -> tuple[float, float]:
        start = time.perf_counter()
        coefficients = fit(effort)
        seconds = time.perf_counter() - start
        objective = problem.objective(*coefficients)
        return seconds, objective if math.isfinite(objective) else math.inf

    return run


def search(attempt: Callable[[int], Trial], iterations: bool, goal: Goal) -> str:
    """Narrow the efforts between a miss and a hit. Return what to say if nothing hit."""
    misses: list[Trial] = []
    hit = None
    ceiling = math.inf  # the least effort that hit or timed out
    timeouts = 0
    effort = 1
    for _ in range(MAX_TRIALS):
        try:
            trial = attempt(effort)
            if not misses and trial.seconds < 0.1:
                trial = attempt(effort)  # the first fit in a process also warms it up
        except TimeoutError:
            ceiling, timeouts = effort, timeouts + 1
        else:
            if goal.shortfall(trial) <= 0:
                hit, ceiling = trial, effort
            else:
                misses.append(trial)
        floor, spent = (misses[-1].effort, misses[-1].seconds) if misses else (0, 0.0)
        if spent > goal.limit or timeouts == MAX_TIMEOUTS or ceiling == floor + 1:
            return f"given up: not there in {duration(goal.limit)}"
        if hit and (min(hit.seconds, goal.record) < spent or hit.effort < RESOLUTION * floor):
            break
        if hit and hit.seconds < RESOLUTION * spent:
            break
        if not hit and iterations and _stalled(misses, goal):
            break
        if not hit and spent > goal.limit / 2 and _hopeless(misses, goal):
            return f"given up: at its pace, over {duration(HOPELESS * goal.limit)}"
        effort = _next_effort(misses, hit, iterations, goal)
        if effort >= ceiling and not hit:
            effort = int(floor + ceiling) // 2
        effort = int(min(max(effort, floor + 1), ceiling - 1))
    return "does not get there"


def _crossing(a: Trial, b: Trial, goal: Goal) -> float:
    """Where the distance, falling geometrically, meets the target: 0 at `a` and 1 at `b`."""
    high, low = goal.shortfall(a), goal.shortfall(b)
    return high / (high - low) if math.inf > high > low else math.inf


def _stalled(misses: list[Trial], goal: Goal) -> bool:
    """Whether twice the iterations brought it no closer, as when it solves another problem."""
    earlier = [trial for trial in misses if 10 <= trial.effort <= misses[-1].effort / 2]
    return bool(earlier) and not goal.shortfall(earlier[-1]) - goal.shortfall(misses[-1]) > 0.02


def _hopeless(misses: list[Trial], goal: Goal) -> bool:
    """Whether it is still far off, and would stay so for long at the best pace it has shown."""
    last = misses[-1]
    arrivals = [
        earlier.seconds + (last.seconds - earlier.seconds) * _crossing(earlier, last, goal)
        for earlier in misses
        if earlier.seconds < last.seconds
    ]
    return goal.shortfall(last) > math.log(100) and min(arrivals, default=0) > HOPELESS * goal.limit


def _next_effort(misses: list[Trial], hit: Trial | None, iterations: bool, goal: Goal) -> int:
    if not misses:
        return 1
    last = misses[-1]
    if hit:
        share = min(max(_crossing(last, hit, goal), 0.2), 0.8)
        return math.ceil(last.effort + share * (hit.effort - last.effort))
    if len(misses) == 1:
        return 4 if iterations and 4 * last.seconds < goal.limit else 2 if iterations else 5
    before = misses[-2]
    stride = last.effort - before.effort
    guess = before.effort + stride * _crossing(before, last, goal)
    if not iterations:
        return math.ceil(min(guess + 1, last.effort + DECADE))
    affordable = 6.0 * last.effort
    if last.seconds > before.seconds:
        pace = (last.seconds - before.seconds) / stride
        affordable = min(affordable, last.effort + (1.05 * goal.limit - last.seconds) / pace)
    # Overshoot a little: convergence tends to slow down, and each near miss costs a whole fit.
    wanted = max(1.2 * guess, 1.3 * last.effort)
    return math.ceil(affordable if 1.5 * wanted > affordable else wanted)
