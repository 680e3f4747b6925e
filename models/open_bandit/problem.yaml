# Which of 34 items to show in each of three slots. An episode is one impression, and a click pays 1.
title: Open Bandit
share: none
reward_range: [0, 1]
nodes:
  - {name: slot, states: [1, 2, 3], actions: 34}
