share: none
reward_range: [0, 1]
nodes:
  - {name: shop, states: 1, actions: [low, high]}
