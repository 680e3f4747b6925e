"""Planning and learning in SysAdmin, against their targets.

Run ``python -m experiments.benchmarks.factored PART``, where PART is planning, learning, large, actions
or draws.
"""

import subprocess
import sys
import time

import numpy as np
from mdptoolbox.mdp import RelativeValueIteration

import bayes_damdp as bd
from experiments.benchmarks.baseline import dense_episode, seconds

STEPS = 30_000
COLD = """
import bayes_damdp as bd
solution = bd.plan(bd.problems.named("{}"), horizon=40)
print(f"{{solution.value:.1f}} +- {{solution.standard_error:.1f}}, bound {{solution.upper_bound:.0f}}")
"""


def heuristic(model: bd.FactoredMDP, steps: int, paths: int) -> np.ndarray:
    """Return each step's mean reward when the down machine with the most children is rebooted.

    It shares no code with the package's simulator.
    """
    machines, rng = len(model.structure.states), np.random.default_rng(0)
    parents = np.zeros((machines, machines))
    for machine, scope in model.structure.transitions.items():
        parents[list(scope[1:-1]), machine] = 1
    recover = model.transitions[model.structure.transition_class[0]].flat[1]
    up, rewards = np.ones((paths, machines), bool), []
    for _ in range(steps):
        chosen, needed = np.where(up, -1, parents.sum(1)).argmax(1), ~up.all(1)
        rewards.append((up.sum(1) - 0.75 * needed).mean())
        stays = 0.45 + 0.5 * (1 + up @ parents) / (1 + parents.sum(0))
        up = rng.random(up.shape) < np.where(up, stays, recover)
        up[needed, chosen[needed]] = True
    return np.array(rewards)


def planning() -> None:
    model = bd.problems.named("sysadmin1")
    flat = model.flat()
    transitions = np.ascontiguousarray(flat.transitions["P"].swapaxes(0, 1))

    def peer() -> float:
        solver = RelativeValueIteration(transitions, flat.rewards["R"], epsilon=1e-9, max_iter=10_000)
        solver.run()
        return solver.average_reward

    ours, theirs = seconds(lambda: bd.plan(model)), seconds(peer)
    print(f"instance 1, gain: {bd.plan(model).value:.6f} in {ours * 1e3:.0f} ms")
    print(f"  pymdptoolbox: {peer():.6f} in {theirs * 1e3:.0f} ms; {theirs / ours:.0f} times (target 10)")
    optimum = bd.plan(model, horizon=40).value
    found = bd.evaluate(model, bd.plan(model, horizon=40, method="bounded").policy)
    print(f"instance 1, 40 steps: {optimum:.4f}; approximate policy {found / optimum:.2%} (target 99%)")
    for name, target in ("sysadmin3", 560), ("sysadmin10", 640):
        start = time.perf_counter()
        value = subprocess.check_output([sys.executable, "-c", COLD.format(name)], text=True).strip()
        took, simple = time.perf_counter() - start, heuristic(bd.problems.named(name), 40, 10_000).sum()
        print(f"{name}, 40 steps: {value} in {took:.1f} s cold (target {target} in 15 s)")
        print(f"  heuristic: {simple:.0f}")


def learning() -> None:
    unit = dense_episode()
    for name, most, episodes in ("sysadmin1", 300, 500), ("ring7", 30, 60):
        for share in "spaces", "none":
            problem = bd.problems.named(name, share=share)
            result = bd.run(problem, {"psrl": bd.FactoredPSRL()}, steps=STEPS, seeds=10, progress=False)
            regret, target = result["regret"].sum("step"), f" (target {most})" * (share == "spaces")
            print(f"{name}, share={share}: regret {regret.mean():.1f}, sd {regret.std():.1f}{target}")
        problem = bd.problems.named(name)
        took = seconds(
            lambda p=problem: bd.run(p, {"psrl": bd.FactoredPSRL()}, steps=STEPS, seeds=1, progress=False)
        )
        print(f"  one seed: {took:.2f} s, or {took / unit:.0f} dense-baseline episodes (target {episodes})")


def large() -> None:
    model, start = bd.problems.named("sysadmin10"), time.perf_counter()
    result = bd.run(model, {"psrl": bd.FactoredPSRL()}, steps=STEPS, seeds=1, progress=False)
    took, late = time.perf_counter() - start, result["reward"][..., STEPS // 2 :].mean()
    print(
        f"instance 10: PSRL earns {late:.2f} a step in its second half, in {took:.0f} s cold (target 300 s)"
    )
    print(f"  heuristic, long run: {heuristic(model, 2000, 200)[500:].mean():.2f}")
    solution = bd.plan(model)
    print(f"  planner that knows the model: {solution.value:.2f}, bound {solution.upper_bound:.1f}")


def actions() -> None:
    """Rings in which any machines can be rebooted at once, each at a cost of 6."""
    own, parent, rebooted = np.indices((2, 2, 2))
    up = np.where(rebooted, 1, np.where(own, 0.7 + 0.25 * parent, 0.05))
    for count in 10, 20, 100:
        structure = bd.FactoredStructure(
            dict.fromkeys(range(count), 2),
            {f"reboot {at}": 2 for at in range(count)},
            {at: [at, (at - 1) % count, f"reboot {at}"] for at in range(count)},
            {f"pay {at}": [at, f"reboot {at}"] for at in range(count)},
            share="spaces",
            reward_range=(-6, 1),
        )
        model = bd.FactoredMDP(
            structure, {"P(2|2,2,2)": np.stack([1 - up, up], -1)}, {"R(2,2)": [[0, -6], [1, -5]]}
        )
        start = time.perf_counter()
        solution = bd.plan(model, method="bounded")
        print(
            f"{count} machines: {solution.value:.2f} +- {solution.standard_error:.2f}, "
            f"bound {solution.upper_bound:.2f}, in {time.perf_counter() - start:.1f} s with compilation"
        )
        if count == 10:
            print(f"  optimum: {bd.plan(model, method='exact').value:.2f}")


def draws() -> None:
    """A ring of 80 machines, valued in 500 draws of the posterior of 2,000 steps of learning."""
    model = bd.problems.named("ring80")
    agents, policy = {"psrl": bd.FactoredPSRL()}, bd.plan(model).policy
    result = bd.run(model, agents, steps=2000, seeds=1, keep_episodes=True, progress=False)
    posterior = bd.fit(model.structure, bd.runs.log_of(result, "psrl"))
    for when in "cold", "warm":
        start, values = time.process_time(), bd.evaluate(posterior, policy)
        print(
            f"{when}: {time.process_time() - start:.1f} s of CPU; gain {values.mean():.2f}, "
            f"sd {values.std():.2f}, standard error of a draw {values.standard_error:.2f}"
        )


if __name__ == "__main__":
    {part.__name__: part for part in (planning, learning, large, actions, draws)}[sys.argv[1]]()
