"""Switch off each stage and repair of the fit in turn, and see what the gauntlet makes of it.

A first pass notes, for each run, the switches that would change the output of their stage. Only
those runs are repeated: the likely and the cheap ones first, and always for the switch that has had
the least time. Results are kept in FOLDER as they come, and the same command goes on from there.
"""

import argparse
import hashlib
import json
import re
import signal
import time
from collections import Counter, defaultdict
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import gauntlet
import numpy as np
from common import header, row
from patching import switched_off, watching
from results import Result, changes
from solves import remembered
from switches import SWITCHES
from threadpoolctl import threadpool_limits

import lsde
from lsde.metrics import procrustes_error

ALL_ON = ""  # in place of a switch's name, for the first pass
_CHANGED = 1e-3  # Procrustes error between two maps
_PATIENCE = 5, 10  # a repeat fails after so many times the run's own seconds, and so many more
_SHAPES_FILES = "gauntlet.py", "shapes.py", "clouds.py", "measures.py"


class Entry(NamedTuple):
    result: Result  # its seconds include those that remembered solutions spared
    spent: float
    reached: tuple = ()  # in the first pass
    changed: bool = False  # in a repeat


class Ledger:
    """For each switch and run, what happened."""

    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.entries = folder, defaultdict(dict)
        self._file, stamp = folder / "runs.jsonl", folder / "source"
        if stamp.exists() and stamp.read_text() != _source_digest():
            raise SystemExit(f"{folder} holds results for other code or shapes. Name a new folder.")
        stamp.write_text(_source_digest())
        self._file.touch()
        for line in self._file.read_text().splitlines():
            switch, case, (result, *rest) = json.loads(line)
            self.entries[switch][tuple(case)] = Entry(Result(*result), *rest)

    def add(self, switch, case, entry):
        self.entries[switch][case] = entry
        with self._file.open("a") as file:
            file.write(json.dumps([switch, case, entry]) + "\n")

    def map_file(self, case):
        return self.folder / "{}, {}, {}.npy".format(*case)

    def reaching(self, switch, cases):
        first = self.entries[ALL_ON]
        return [case for case in cases if case in first and switch in first[case].reached]

    def turned(self, switch, failing):
        """The runs that the switch has made fail, or else those that it has mended."""
        return [
            case
            for case, entry in self.entries[switch].items()
            if bool(entry.result.failure) == failing != bool(self.before(case).failure)
        ]

    def before(self, case):
        return self.entries[ALL_ON][case].result

    def spent(self, switch):
        return sum(entry.spent for entry in self.entries[switch].values())


def _source_digest():
    files = sorted(Path(lsde.__file__).parent.rglob("*.py"))
    files += [Path(__file__).with_name(name) for name in _SHAPES_FILES]
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


@contextmanager
def _within(seconds):
    def give_up(*_):
        raise TimeoutError(f"over {seconds:.0f} s")

    earlier = signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, earlier)


def _attempt(ledger, case, adding):
    start = time.process_time()
    with remembered(ledger.folder / "solves", adding) as spared:
        result, Y = gauntlet.attempt(*case)
    entry = Entry(
        result._replace(seconds=result.seconds + sum(spared)), time.process_time() - start
    )
    return entry, None if Y is None else Y[~np.isnan(Y[:, 0])]


def first_pass(ledger, cases):
    with watching(SWITCHES) as reached:
        for case in cases:
            if case not in ledger.entries[ALL_ON]:
                reached.clear()
                entry, Y = _attempt(ledger, case, adding=True)
                if Y is not None:
                    np.save(ledger.map_file(case), Y)
                ledger.add(ALL_ON, case, entry._replace(reached=sorted(reached)))


def repeat(ledger, switch, case):
    patience = _PATIENCE[0] * ledger.before(case).seconds + _PATIENCE[1]
    with switched_off(SWITCHES[switch].edits), _within(patience):
        entry, Y = _attempt(ledger, case, adding=False)
    changed = (Y is not None) != ledger.map_file(case).exists()
    if Y is not None and not changed:
        before = np.load(ledger.map_file(case))
        changed = before.shape != Y.shape or procrustes_error(before, Y) > _CHANGED
    ledger.add(switch, case, entry._replace(changed=changed))


def in_order_of_promise(ledger, switch, cases):
    """Suspects first, then the other runs that pass. Each shape comes once before any twice."""
    turns, keys = Counter(), {}
    for case in sorted(ledger.reaching(switch, cases), key=lambda c: ledger.before(c).seconds):
        name, failing = case[0], bool(ledger.before(case).failure)
        suspected = any(part in name for part in SWITCHES[switch].suspects)
        keys[case] = failing and not suspected, not suspected, turns[name]
        turns[name] += 1
    return sorted(keys, key=keys.get)


def repeat_all(ledger, switches, cases, enough, most, deadline):
    queues = {switch: in_order_of_promise(ledger, switch, cases) for switch in switches}

    def waiting(switch):
        done = ledger.entries[switch]
        settled = len(ledger.turned(switch, failing=True)) >= enough or len(done) >= most
        return [] if settled else [case for case in queues[switch] if case not in done]

    while time.process_time() < deadline and (unsettled := list(filter(waiting, switches))):
        switch = min(unsettled, key=ledger.spent)
        repeat(ledger, switch, waiting(switch)[0])


def report(ledger, switches, cases):
    first = [ledger.before(case) for case in cases if case in ledger.entries[ALL_ON]]
    print(f"With every stage on, {sum(bool(r.failure) for r in first)} of {len(first)} runs fail\n")
    titles = (
        "Reach it",
        "Repeated",
        "Maps changed",
        "Newly fail",
        "Mended",
        "Greatest change",
        "Time",
    )
    header("Switched off", *titles)
    for switch in switches:
        entries = ledger.entries[switch]
        steps = [
            (abs(change), f"{figure} {change:+.3f} ({case[0]})")
            for case, entry in entries.items()
            for figure, change in changes(ledger.before(case), entry.result).items()
        ]
        now = sum(entry.result.seconds for entry in entries.values())
        then = sum(ledger.before(case).seconds for case in entries)
        row(
            switch,
            len(ledger.reaching(switch, cases)),
            len(entries),
            sum(entry.changed for entry in entries.values()),
            *(_listed(ledger, switch, failing) for failing in (True, False)),
            max(steps)[1] if steps else "",
            f"x{now / then:.1f}" if entries else "",
        )
    print(f"\n{sum(map(ledger.spent, [ALL_ON, *switches])) / 60:.1f} minutes of runs so far")


def _listed(ledger, switch, failing):
    """With the first reason of each, which shows a run that was only just past its bound."""

    def label(case):
        failure = ledger.entries[switch][case].result.failure or ledger.before(case).failure
        return f"{case[0]} ({case[1]}: {re.split('[;(]', failure)[0]})"

    cases = ledger.turned(switch, failing)
    return f"{len(cases)}: {'; '.join(map(label, cases))}" if cases else "0"


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    gauntlet.add_choice_of_cases(parser)
    add = parser.add_argument
    add("--switches", nargs="+", choices=SWITCHES, default=list(SWITCHES), metavar="SWITCH")
    add("--enough", type=int, default=2, help="new failures after which a switch is left")
    add("--most", type=int, default=np.inf, help="runs after which it is left")
    add(
        "--minutes",
        type=float,
        default=np.inf,
        help="of the processor, after which no repeat starts",
    )
    asked = parser.parse_args(arguments)
    deadline = time.process_time() + 60 * asked.minutes
    ledger, cases = Ledger(asked.folder), gauntlet.chosen_cases(asked)
    with threadpool_limits(1):
        first_pass(ledger, cases)
        repeat_all(ledger, asked.switches, cases, asked.enough, asked.most, deadline)
    report(ledger, asked.switches, cases)


if __name__ == "__main__":
    main()
