"""The result of a race, as lines of the report, a table of all solvers, and a plot."""

import math
import statistics
from dataclasses import dataclass
from pathlib import Path

from matplotlib.figure import Figure

from .lines import Line, cost, duration, speedup, table
from .problem import ACCURACY
from .race import Entry, Trial

# A group's least speed-up over the fastest peer: in each case, and as a geometric mean.
TARGETS = {
    "real": (2, 10),
    "short": (2, None),
    "small": (2, None),
    "standard": (6, 15),
    "intercept": (6, None),
    "elastic-net": (6, None),
    "large": (8, None),
    "softmax": (5, None),
    "file": (None, None),
}
_COLOURS = {"Cyanure": "C1", "LIBLINEAR": "C2", "Snap": "C4", "scikit-learn": "C0"}


@dataclass
class Standings:
    group: str
    title: str
    polished: float  # the objective of a fit with a tight tolerance
    lower_bound: float
    default: Trial  # our fit with the default tolerance, stopping by itself
    ours: Entry
    peers: list[Entry]
    note: str = ""

    @classmethod
    def from_json(cls, saved: dict) -> "Standings":
        ours, *peers = map(Entry.from_json, [saved["ours"], *saved["peers"]])
        return cls(**saved | {"default": Trial(**saved["default"]), "ours": ours, "peers": peers})

    @property
    def optimum(self) -> float:
        """The lowest objective that anyone reached."""
        trials = [trial for entry in [self.ours, *self.peers] for trial in entry.trials]
        trials += [entry.default for entry in self.peers if entry.default]
        return min(self.polished, *(trial.objective for trial in [self.default, *trials]))

    def seconds(self, entry: Entry) -> float:
        best = entry.best(self.optimum)
        return best.seconds if best else math.inf

    def ranked_peers(self) -> list[Entry]:
        return sorted(self.peers, key=self.seconds)

    def library_leaders(self) -> list[Entry]:
        """Each library's fastest solver or, if none got there, its closest. The fastest first."""
        leaders: dict[str, Entry] = {}
        for entry in sorted(self.peers, key=lambda peer: (self.seconds(peer), _closest(peer))):
            leaders.setdefault(entry.name.split()[0], entry)
        return list(leaders.values())

    def peer_seconds(self) -> float:
        return min(map(self.seconds, self.peers), default=math.inf)

    def speed_line(self) -> Line:
        work, target = f"Fit: {self.title}", TARGETS[self.group][0]
        ours, theirs = self.seconds(self.ours), self.peer_seconds()
        if ours == math.inf:
            return Line(work, self.ours.verdict, ratio=0, at_least=target)
        if theirs == math.inf:
            return Line(work, duration(ours), "no peer got there" if self.peers else "")
        return speedup(work, ours, self.ranked_peers()[0].name, theirs, target)

    def stopping_line(self) -> Line:
        distance = self.default.objective / self.optimum - 1
        work = f"Default `tol`: {self.title}; ends {distance:.0e} away"
        if distance > ACCURACY:
            work += " (**too far**)"
        return cost(work, self.default.seconds, "first within 1e-4", self.seconds(self.ours), 2)

    def default_lines(self) -> list[Line]:
        """Our default fit beside each library's, which may stop nearer the optimum or further."""
        lines = []
        for entry in self.library_leaders():
            if entry.default:
                distance = entry.default.objective / self.optimum - 1
                name = f"{entry.name}, which ends {distance:.0e} away"
                work = f"Default stopping: {self.title}"
                lines.append(speedup(work, self.default.seconds, name, entry.default.seconds, None))
        return lines

    def details(self) -> str:
        rows = []
        for entry in [self.ours, *self.ranked_peers()]:
            best = entry.best(self.optimum)
            shown = best or min(entry.trials, key=lambda trial: trial.objective, default=None)
            row = [entry.name, duration(best.seconds) if best else entry.verdict, "", ""]
            if shown:
                row[2:] = shown.setting, f"{shown.objective / self.optimum - 1:.1e}"
            rows.append(row)
        slack = max(1 - self.lower_bound / self.optimum, 0)
        return (
            f"### {self.title}\n\nThe best objective found is {self.optimum:.9g}. A dual bound "
            f"puts the optimum at most {slack:.0e} below it. {self.note}\n\n"
            + table(["Solver", "Time to 1e-4", "Setting", "Distance"], rows)
        )


def speed_lines(races: list[Standings]) -> list[Line]:
    lines = []
    for group, (_, target) in TARGETS.items():
        members = [race.speed_line() for race in races if race.group == group]
        ratios = [line.ratio for line in members if line.ratio is not None]
        lines += members
        if target and len(ratios) > 1:
            mean = statistics.geometric_mean(ratios) if all(ratios) else 0
            work = f"**Geometric mean of {len(ratios)} {group} cases**"
            lines.append(Line(work, "", "the fastest peer of each", mean, target))
    return lines


def plot(races: list[Standings], path: Path) -> None:
    """Distance against time. Each point is a whole fit; a library shows its fastest solver."""
    columns = min(len(races), 2)
    rows = math.ceil(len(races) / columns)
    figure = Figure(figsize=(5.5 * columns, 3.6 * rows), layout="constrained")
    for number, race in enumerate(races, start=1):
        axes = figure.add_subplot(rows, columns, number)
        shown = {"C3": race.ours}
        for entry in race.library_leaders():
            if entry.trials:
                shown[_COLOURS[entry.name.split()[0]]] = entry
        for colour, entry in shown.items():
            # A process's first fit also warms it up.
            slowest_first = sorted(
                entry.trials[1:] or entry.trials, key=lambda trial: -trial.seconds
            )
            trials = [trial for _, trial in sorted({t.effort: t for t in slowest_first}.items())]
            distances = [max(trial.objective / race.optimum - 1, 1e-7) for trial in trials]
            seconds = [trial.seconds for trial in trials]
            axes.loglog(seconds, distances, ".-", color=colour, label=entry.name)
        axes.axhline(ACCURACY, color="grey", linestyle=":")
        axes.set(xlabel="seconds for the whole fit", ylabel="relative distance from the optimum")
        axes.tick_params(which="minor", labelbottom=False)
        axes.set_title(race.title, parse_math=False)
        axes.legend(fontsize="small")
    figure.savefig(path, dpi=110)


def _closest(entry: Entry) -> float:
    return min((trial.objective for trial in entry.trials), default=math.inf)
