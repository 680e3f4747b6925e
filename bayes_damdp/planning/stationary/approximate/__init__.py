"""Planning with too many states to list: a fitted value function, its greedy policy, and a bound."""
