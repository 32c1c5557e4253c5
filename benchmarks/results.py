"""The results of the gauntlet, by shape, mode and seed: their report, their file, and changes."""

import json
from typing import NamedTuple

import numpy as np
from common import header, row

MOVED = 0.01  # a figure that changes by less has not moved
SHOWN = "fault", "recall", "clusters", "density"


class Result(NamedTuple):
    failure: str | None
    figures: dict  # empty if the run raised
    seconds: float  # of the processor


def describe(case):
    return "{}, {}, seed {}".format(*case)


def save(results, path):
    lines = (json.dumps({"case": case, **result._asdict()}) for case, result in results.items())
    path.write_text("[\n" + ",\n".join(lines) + "\n]\n")


def load(path):
    return {tuple(entry.pop("case")): Result(**entry) for entry in json.loads(path.read_text())}


def report(results, groups):
    names, modes = (list(dict.fromkeys(case[part] for case in results)) for part in (0, 1))

    def among(names, modes):
        return [r for (name, mode, _), r in results.items() if name in names and mode in modes]

    print(f"The share that fail; the median {', '.join(SHOWN)}, where measured; the mean time\n")
    header("Shape", *modes)
    for name in names:
        row(name, *(_summary(among([name], [mode])) for mode in modes))
    print()
    for group, members in groups.items():
        if chosen := among(members, modes):
            failing, seconds = sum(bool(r.failure) for r in chosen), sum(r.seconds for r in chosen)
            print(f"{group}: {failing} of {len(chosen)} fail, {seconds:.0f} s")
    failed = {case: result.failure for case, result in results.items() if result.failure}
    print(f"\n{len(failed)} of {len(results)} runs fail")
    for case, failure in failed.items():
        print(f"- {describe(case)}: {failure}")


def _summary(runs):
    if not runs:
        return ""
    values = ([run.figures[name] for run in runs if name in run.figures] for name in SHOWN)
    medians = " ".join(f"{np.median(found):.3f}" for found in values if found)
    share, seconds = np.mean([(bool(run.failure), run.seconds) for run in runs], axis=0)
    return f"{share:.0%}; {medians}; {seconds:.1f} s"


def changes(before, after):
    """How far each figure of a run has moved."""
    shared = (name for name in after.figures if name in before.figures)
    return {name: after.figures[name] - before.figures[name] for name in shared}


def compare(earlier, results):
    pairs = {case: (earlier[case], results[case]) for case in results if case in earlier}
    broken, mended, moved = [], [], []
    for case, (before, after) in pairs.items():
        if after.failure and not before.failure:
            broken.append(f"{describe(case)}: {after.failure}")
        if before.failure and not after.failure:
            mended.append(f"{describe(case)}: was {before.failure}")
        if steps := [
            f"{name} {before.figures[name]:.3f} to {after.figures[name]:.3f}"
            for name, change in changes(before, after).items()
            if abs(change) >= MOVED
        ]:
            moved.append(f"{describe(case)}: {', '.join(steps)}")
    then, now = (sum(pair[side].seconds for pair in pairs.values()) for side in (0, 1))
    print(f"\n{len(pairs)} of these runs were saved. They took {then:.0f} s, and now {now:.0f} s")
    for title, lines in ("New failures", broken), ("Mended", mended), ("Moved", moved):
        print(f"\n{title}: {len(lines)}", *lines, sep="\n- ")
