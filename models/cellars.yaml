# Three cellars mature cheese for five months. Each month a cellar sells its batch for a little and starts
# another, or waits. Waiting moves a batch on with probability 0.4, and a ripe batch wins a premium for each month
# that it is kept. The numbers are invented.
title: Cheese cellars
share: spaces
reward_range: [0, 1]
nodes:
  - names: [A1, A2, A3, A4, A5, B1, B2, B3, B4, B5, C1, C2, C3, C4, C5]
    states: [young, aged, ripe]
    actions: [sell, wait]
edges:
  - {from: A1, to: A2}
  - {from: A2, to: A3}
  - {from: A3, to: A4}
  - {from: A4, to: A5}
  - {from: B1, to: B2}
  - {from: B2, to: B3}
  - {from: B3, to: B4}
  - {from: B4, to: B5}
  - {from: C1, to: C2}
  - {from: C2, to: C3}
  - {from: C3, to: C4}
  - {from: C4, to: C5}
tables:
  initial: {A1: [1, 0, 0], B1: [1, 0, 0], C1: [1, 0, 0]}
  transitions:
    A2:  # by last month's state, then its action, then this month's state
      - [[1, 0, 0], [0.6, 0.4, 0]]
      - [[1, 0, 0], [0, 0.6, 0.4]]
      - [[1, 0, 0], [0, 0, 1]]
  rewards:
    A1: [[0.1, 0], [0.1, 0], [0.1, 0.9]]
  reward_noise: 0.2
