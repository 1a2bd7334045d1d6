"""Run one case of the race: find its optimum, then time us and each peer."""

import math
from dataclasses import replace
from functools import partial

from . import records
from .cases import Case
from .contenders import OURS, Contender, fit_clicklogit, peers
from .lines import duration
from .measure import best_times
from .options import Options
from .problem import Problem
from .race import Goal, Trial, default_fit, race, rematch
from .standings import Standings
from .worker import in_child

FINALISTS = 2
PATIENCE = 1.2  # give a peer up at this multiple of the fastest one's time
DEFAULT_PATIENCE = 4  # the same for a fit that stops by itself
# A limit on a single fit, until a peer has set the time to beat. It grows with the problem.
FIRST_LIMIT = 20.0
FIRST_LIMIT_PER_WEIGHT_UPDATE = 1e-6
# Below this, a slow peer costs too little to be worth giving up.
LEAST_LIMIT = 0.1


def run_case(name: str, case: Case, options: Options) -> Standings:
    problem = case.problem()
    limit = max(FIRST_LIMIT, FIRST_LIMIT_PER_WEIGHT_UPDATE * problem.X.nnz * problem.n_classes / 2)
    polished, lower_bound = in_child(partial(_polish, problem))
    default = in_child(partial(_default_fit, problem))
    ours = race(OURS, problem, Goal(polished, limit))
    result = Standings(name.split("/")[0], case.title, polished, lower_bound, default, ours, [])
    if options.ours_only:
        earlier = _saved(name, options)
        if earlier and earlier.title == case.title:
            return replace(result, peers=earlier.peers, note="The peers' times are saved ones.")
        return result
    everyone = peers(problem, options.thorough or problem.X.nnz < 1e6)
    entrants, result.note = _entrants(everyone, _saved(case.heat, options))
    for peer in entrants:
        record = result.peer_seconds()
        patience = min(limit, max((3 if options.thorough else PATIENCE) * record, LEAST_LIMIT))
        result.peers.append(entry := race(peer, problem, Goal(result.optimum, patience, record)))
        seconds = result.seconds(entry)
        print(f"  {peer.name}: {entry.verdict if seconds == math.inf else duration(seconds)}")
    run_final(result, everyone, problem)
    _run_peer_defaults(result, everyone, problem)
    return result


def run_final(result: Standings, everyone: list[Contender], problem: Problem) -> None:
    """Time us and the fastest peers again, since the machine's speed drifts within a race."""
    named = {each.name: each for each in [OURS, *everyone]}
    entries = [result.ours, *result.ranked_peers()[:FINALISTS]]
    finalists = [(named[e.name], e) for e in entries if result.seconds(e) < math.inf]
    if finalists:
        rematch(finalists, problem, Goal(result.optimum, math.inf))
    again = in_child(partial(_default_fit, problem))
    result.default = min(result.default, again, key=lambda trial: trial.seconds)


def _run_peer_defaults(result: Standings, everyone: list[Contender], problem: Problem) -> None:
    """Let each library's fastest solver stop by its own defaults."""
    named = {peer.name: peer for peer in everyone}
    limit = max(DEFAULT_PATIENCE * min(result.peer_seconds(), FIRST_LIMIT), 1)
    for entry in result.library_leaders():
        entry.default = default_fit(named[entry.name], problem, limit)


def _polish(problem: Problem) -> tuple[float, float]:
    coefficients = fit_clicklogit(problem, tol=1e-7)
    return problem.objective(*coefficients), problem.lower_bound(*coefficients)


def _default_fit(problem: Problem) -> Trial:
    fits = []
    repeats = 2 if problem.X.nnz > 2e7 else 5
    [seconds] = best_times(lambda: fits.append(fit_clicklogit(problem)), repeats=repeats)
    return Trial(0, "default", seconds, problem.objective(*fits[-1]))


def _entrants(field: list[Contender], heat: Standings | None) -> tuple[list[Contender], str]:
    everyone = {peer.name: peer for peer in field}
    if heat is None or heat.peer_seconds() == math.inf:
        return field, ""
    leaders = [everyone[e.name] for e in heat.library_leaders() if e.name in everyone]
    note = f"Only the best solvers of the {FINALISTS} fastest libraries on {heat.title} were run."
    return leaders[:FINALISTS], note


def _saved(name: str | None, options: Options) -> Standings | None:
    record = records.load(options.out).get(f"fit/{name}")
    return Standings.from_json(record["result"]) if record else None
