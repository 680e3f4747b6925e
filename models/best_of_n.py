"""Best-of-n posterior sampling: draw several models each episode, and follow the most promising one's plan.

It uses public names alone, and runs on graphs and on factored MDPs. With ``draws=1`` it is posterior
sampling; more draws make it optimistic, as in Fonteneau, Korda and Munos (2013).
"""

from dataclasses import dataclass

import jax

import bayes_damdp as bd


@dataclass(frozen=True)
class BestOfN:
    draws: int = 4
    priors: bd.Priors | None = None

    def init(self, structure):
        return bd.Posterior(structure, self.priors).belief()

    def policy(self, belief, key):
        def plan_in_a_draw(key):
            plan = bd.compiled_plan(belief.structure, belief.sample(key), key)
            return plan.value, plan.policy

        values, policies = jax.lax.map(plan_in_a_draw, jax.random.split(key, self.draws))
        return jax.tree.map(lambda tables: tables[values.argmax()], policies)

    @staticmethod
    def update(belief, observed):
        return belief.observe(observed)

    @staticmethod
    def belief(state):
        return state
