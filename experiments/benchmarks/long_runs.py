"""What a long experiment costs, and whether it survives.

Run from the repository's root: ``python -m experiments.benchmarks.long_runs PART``, where PART is
``cores``, ``checkpoints``, ``memory``, ``report``, ``figure2`` or ``kills``.
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from experiments.benchmarks.learning import cold_command


def diamond16(episodes: int, seeds: int = 10, **options: object) -> object:
    import bayes_damdp as bd

    problem, agents = bd.problems.named("diamond16"), {"psgrl": bd.PSGRL()}
    return bd.run(problem, agents, episodes=episodes, seeds=seeds, progress=False, **options)


def cores() -> None:
    allowed = sorted(os.sched_getaffinity(0))
    if len(allowed) < 2:
        sys.exit("this needs two cores")
    script = "import os, sys; os.sched_setaffinity(0, map(int, sys.argv[1:]));"
    script += f"from {__spec__.name} import *; print(seconds(lambda: diamond16(10_000)))"
    one, two = (
        float(subprocess.check_output([sys.executable, "-c", script, *map(str, allowed[:count])]))
        for count in (1, 2)
    )
    print(f"one core {one:.2f} s, two {two:.2f} s: {one / two:.2f} times (target 1.7)")


def checkpoints() -> None:
    def timed(**options: object) -> tuple[float, float]:
        wall, cpu = time.perf_counter(), time.process_time()
        diamond16(100_000, seeds=4, **options)
        return time.perf_counter() - wall, time.process_time() - cpu

    with tempfile.TemporaryDirectory() as folder:
        diamond16(1, out=f"{folder}/warm")
        pairs = [(timed(), timed(out=f"{folder}/{repeat}")) for repeat in range(3)]
    for at, clock in enumerate(("wall", "CPU")):
        plain, saved = (median(pair[side][at] for pair in pairs) for side in (0, 1))
        cost = saved / plain - 1
        print(
            f"{clock}: {plain:.2f} s, with checkpoints and result.nc {saved:.2f} s: {cost:+.1%} (target 5%)"
        )


def memory() -> None:
    wall, peak = cold_command("run", "chain", "--agents", "psgrl", "--episodes", "1000000", "--seeds", "10")
    print(f"a million episodes of 10 seeds, with the report: {wall:.0f} s, {peak:.2f} GB (target 1.5)")


def report() -> None:
    import bayes_damdp as bd

    with tempfile.TemporaryDirectory() as folder:
        bd.run(bd.problems.named("chain"), {"psgrl": bd.PSGRL()}, episodes=10**6, seeds=10, out=folder)
        start = time.perf_counter()
        page = bd.report(bd.load_result(Path(folder, "result.nc")), folder)
        taken, size = time.perf_counter() - start, page.stat().st_size / 1e6
    print(f"a million episodes of 10 seeds: loaded and reported in {taken:.1f} s, on a page of {size:.1f} MB")


def figure2() -> None:
    wall, peak = cold_command("run", "experiments/figure2.yaml")
    print(f"Figure 2, cold: {wall:.1f} s (target 60), {peak:.2f} GB")


def kills() -> None:
    """Kill the command at ten random moments, with checkpoints so frequent that some fall in a write."""
    import xarray as xr

    import bayes_damdp as bd

    episodes, seeds, moments = 50_000, 4, random.Random(0)
    script = "from bayes_damdp.runs import scheduler as s; s.CHUNK_SECONDS, s.SAVING_SHARE = 0.01, 1e9;"
    script += "from bayes_damdp.cli import main; main()"
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-c", script, "run", "diamond16", "--agents", "psgrl"]
        command += ["--episodes", str(episodes), "--seeds", str(seeds), "--out", folder]
        environment = {"JAX_COMPILATION_CACHE_DIR": f"{folder}/cache"} | dict(os.environ)
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": environment}

        def pieces() -> int:
            return len(list(Path(folder).glob("checkpoints/*-*.[0-9]*")))

        unfinished = 0
        for _ in range(10):
            stored = pieces()
            with subprocess.Popen(command, **options) as process:
                while process.poll() is None and pieces() == stored:
                    time.sleep(0.02)
                time.sleep(moments.uniform(0, 0.2))
                process.kill()
            unfinished += not Path(folder, "result.nc").exists()
        subprocess.run(command, check=True, **options)
        resumed, whole = bd.load_result(Path(folder, "result.nc")), diamond16(episodes, seeds)
    del resumed["seconds"], whole["seconds"]
    xr.testing.assert_equal(resumed, whole)
    print(f"killed {unfinished} times before the end (target 10): identical to the uninterrupted run")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cores, checkpoints, memory, report, figure2, kills)}
    if len(sys.argv) != 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]]()
