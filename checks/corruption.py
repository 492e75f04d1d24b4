"""Cut short or corrupt each kind of input at seeded places, and see what the product makes of it. For Linux.

Each case runs in a forked process, under a cap on time and memory, and ends in one of these:

  refused     one error that names a cause
  same        the result of the sound file
  unnoticed   another result, after damage to a part of a foreign format that has no checksum
  fault       a traceback, a crash, a broken cap, or another result where that could have been noticed

The exit code is 1 if there is a fault.
"""

import argparse
import contextlib
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
from corruption_inputs import OUT, Facts, Kind, build

from cellweave import InputError

OUTCOMES = ("refused", "same", "unnoticed", "fault")
CPU_SECONDS, WALL_SECONDS = 20, 120
MORE_MEMORY = 2**30
"""What a case may take on top of the warm process. Four times that stops it at once."""


def damage(data: bytes, rng: random.Random) -> tuple[str, int, bytes]:
    """Return how, where, and the damaged data. Headers lie at the ends, so those get half the cases."""
    near = rng.randrange(min(len(data), 2048))
    at = rng.choice([rng.randrange(len(data)), rng.randrange(len(data)), near, len(data) - 1 - near])
    how = rng.choice(["cut", "bit", "noise", "zeros"])
    if how == "cut":
        return how, at, data[:at]
    patch = {
        "bit": bytes([data[at] ^ 1 << rng.randrange(8)]),
        "noise": rng.randbytes(rng.randint(1, 16)),
        "zeros": bytes(rng.randint(1, 512)),
    }[how]
    damaged = (data[:at] + patch + data[at + len(patch) :])[: len(data)]
    return (how, at, damaged) if damaged != data else damage(data, rng)


def judge(kind: Kind, sound: Facts, how: str) -> tuple[str, str]:
    """Read the damaged input, and return the outcome with its reason."""
    try:
        facts = kind.read()
    except InputError as error:
        return "refused", str(error)
    changed = [name for name in sound if not np.array_equal(*(_array(f.get(name)) for f in (sound, facts)))]
    if not changed:
        return "same", ""
    if kind.use:
        with contextlib.suppress(InputError):
            kind.use()
    noticeable = {
        "all": True,
        "pixels": how == "cut" or changed != ["header"],
        "cut": how == "cut",
        "none": False,
    }[kind.guard]
    reason = f"changed {', '.join(changed)}"
    if "pixels" in changed:
        a, b = sound["pixels"], facts["pixels"]
        reason += f": {(a != b).sum()} of {a.size}" if a.shape == b.shape else f": shape {b.shape}"
    return "fault" if noticeable else "unnoticed", reason


def _array(value: object) -> np.ndarray:
    return np.asarray(value if isinstance(value, np.ndarray | list) else repr(value))


def capped(kind: Kind, sound: Facts, how: str) -> tuple[str, str]:
    """Run `judge` in a process of its own."""
    before = psutil.Process().memory_info()
    with tempfile.TemporaryFile("w+", errors="backslashreplace") as answer:
        if not (child := os.fork()):
            resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS,) * 2)
            resource.setrlimit(resource.RLIMIT_AS, (before.vms + 4 * MORE_MEMORY,) * 2)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            signal.alarm(WALL_SECONDS)
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            try:
                print(*judge(kind, sound, how), file=answer, flush=True)
            except BaseException:
                print("fault", traceback.format_exc(-4), file=answer, flush=True)
            os._exit(0)
        _, status, usage = os.wait4(child, 0)
        answer.seek(0)
        outcome, _, reason = answer.read().strip().partition(" ")
    if status:
        return "fault", f"ended with status {os.waitstatus_to_exitcode(status)}"
    if usage.ru_maxrss * 1024 > before.rss + MORE_MEMORY:
        return "fault", f"took {usage.ru_maxrss / 2**20:.1f} GiB"
    return outcome, reason


def run(kind: Kind, cases: range, seed: int, verbose: bool) -> Counter[str]:
    """Count the outcomes of some cases of one kind."""
    sound = kind.read()
    shutil.rmtree(OUT, ignore_errors=True)
    files = sorted(path for path in Path().glob(kind.pattern) if path.is_file())
    counts: Counter[str] = Counter()
    for case in cases:
        rng = random.Random(f"{seed} {case}")
        data = (path := rng.choice(files)).read_bytes()
        how, at, damaged = damage(data, rng)
        path.write_bytes(damaged)
        outcome, reason = capped(kind, sound, how)
        path.write_bytes(data)
        shutil.rmtree(OUT, ignore_errors=True)
        counts[outcome] += 1
        if verbose or outcome == "fault":
            print(f"  case {case}, {path}, {how} at {at} of {len(data)}: {outcome} {reason}", flush=True)
    return counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the kinds whose name holds this")
    parser.add_argument("--verbose", action="store_true", help="print every case")
    options = parser.parse_args()
    vendor_files = Path(__file__).resolve().parents[2] / "shared/data/formats"
    total: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        kinds = [kind for kind in build(vendor_files) if options.only in kind.name]
        print(" " * 26 + "".join(f"{outcome:>12}" for outcome in OUTCOMES), flush=True)
        for first, kind in enumerate(kinds):
            total += (
                counts := run(kind, range(first, options.cases, len(kinds)), options.seed, options.verbose)
            )
            _print_row(kind.name, counts)
    _print_row(f"all {total.total():,}", total)
    return int(total["fault"] > 0)


def _print_row(name: str, counts: Counter[str]) -> None:
    print(f"{name:26}" + "".join(f"{counts[outcome]:12}" for outcome in OUTCOMES), flush=True)


if __name__ == "__main__":
    sys.exit(main())
