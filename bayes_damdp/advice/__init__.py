"""From a posterior to a policy that is safe to act on, and what can be said for it."""

from bayes_damdp.advice.choice import recommend
from bayes_damdp.advice.held_out import HeldOut
from bayes_damdp.advice.logged import logged_policy
from bayes_damdp.advice.recommendation import Recommendation

__all__ = ["HeldOut", "Recommendation", "logged_policy", "recommend"]
