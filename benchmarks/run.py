"""Time every workload beside its peer, and print the ratios as a Markdown table.

    python benchmarks/run.py [WORKLOAD ...]

After a warm-up the two sides take turns, so that a busy machine slows both. Rates are medians.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time

import continuous
import few_steps
import interfaces
import logs
import recursions
import solver_workloads
import workloads

WORKLOADS = [
    each
    for module in (workloads, few_steps, continuous, interfaces, solver_workloads, logs, recursions)
    for each in module.WORKLOADS
]

ROUNDS = 9
LEAST_SECONDS = 0.1
FIRST_RUN = "train actor-critic --env FrozenLake-v1"
MEMORY_PROBE = """
import resource, asyncrl
mdp = asyncrl.envs.garnet(10**6, 4, 5)
agent = asyncrl.ActorCritic(mdp).learn(10**7)
asyncrl.exact.solve(mdp)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20)
"""


def measure(function, work):
    began, n_calls = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - began) < LEAST_SECONDS:
        function()
        n_calls += 1
    return n_calls * work / elapsed


def describe(rate, work):
    return f"{1000 / rate:,.4g} ms" if work == 1 else f"{rate / 1e6:.3g} M/s"


def main(names):
    if not names or "memory" in names:  # first, since a child starts from its parent's peak
        peak = float(subprocess.check_output([sys.executable, "-c", MEMORY_PROBE]))
        print(f"10⁶ states × 4 actions × 5 successors, built, trained and solved: {peak:.2f} GiB\n")
    if not names or "first_run" in names:
        with tempfile.TemporaryDirectory() as folder:
            began, cold = time.perf_counter(), os.environ | {"NUMBA_CACHE_DIR": folder}
            command = [sys.executable, "-m", "asyncrl", *FIRST_RUN.split()]
            subprocess.run(command, cwd=folder, env=cold, check=True, capture_output=True)
        print(
            f"`asyncrl {FIRST_RUN}`, with nothing compiled: {time.perf_counter() - began:.1f} s\n"
        )
    print("| workload | ours | peer | its rate | ratio | goal |\n|---|--:|---|--:|--:|--:|")
    for workload in (w for w in WORKLOADS if not names or w.__name__ in names):
        for name, ours, peer, theirs, goal in workload():
            ours[0](), theirs[0]()
            rounds = [(measure(*ours), measure(*theirs)) for _ in range(ROUNDS)]
            our_rate, their_rate = map(statistics.median, zip(*rounds, strict=True))
            ratio = our_rate / their_rate
            verdict = "" if goal is None else f"{goal:g}×" + " **missed**" * (ratio < goal)
            cells = (describe(our_rate, ours[1]), peer, describe(their_rate, theirs[1]))
            print(f"| {name} | {' | '.join(cells)} | {ratio:.3g}× | {verdict} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
