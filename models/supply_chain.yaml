# Three suppliers, two plants, five warehouses and twenty stores. An episode is one week's cycle, and
# rewards are in thousands. The chain and its numbers are invented.
title: Supply chain
share: none # every table is shared by name, below
reward_range:
  supplier cost: [-6, 0]
  plant cost: [-14, 0]
  warehouse cost: [-6, 0]
  city margin: [-1, 7]
  town margin: [-1, 7]

nodes:
  - names: [supplier1, supplier2, supplier3]
    states: [late, on time]
    actions: [standard, expedite]
    transition_class: punctuality
    reward_class: supplier cost
  - names: [plant1, plant2]
    states: [short, enough, ample] # parts in hand
    actions: [half shift, one shift, two shifts]
    legal: [[1, 0, 0], [1, 1, 0], [1, 1, 1]]
    transition_class: parts
    reward_class: plant cost
  - names: [warehouse1, warehouse2, warehouse3, warehouse4, warehouse5]
    states: [low, medium, high]
    bins: [40, 120] # the log counts pallets
    actions: [hold, truck, express]
    transition_class: stock
    reward_class: warehouse cost
  - names: [city1, city2, city3, city4, city5, city6, city7, city8, city9, city10]
    states: &shelves [bare, thin, full]
    actions: &prices [regular, promote]
    transition_class: city shelves
    reward_class: city margin
  - names: [town1, town2, town3, town4, town5, town6, town7, town8, town9, town10]
    states: *shelves
    actions: *prices
    transition_class: town shelves
    reward_class: town margin

edges:
  # A plant sees whether parts come late (0), rushed (1) or on time (2). Both plants use supplier2.
  - &parts {from: [supplier1, supplier2], to: plant1, signal: [[0, 1], [2, 2]], signals: 3}
  - {<<: *parts, from: [supplier2, supplier3], to: plant2}
  # A warehouse sees only how much was made.
  - &made {from: plant1, to: [warehouse1, warehouse2, warehouse3], signal: [[0, 1, 2], [0, 1, 2], [0, 1, 2]], signals: 3}
  - {<<: *made, from: plant2, to: [warehouse4, warehouse5]}
  # A store sees its warehouse's stock and how it ships.
  - {from: warehouse1, to: [city1, city2, city3, city4]}
  - {from: warehouse2, to: [city5, city6, town1, town2]}
  - {from: warehouse3, to: [town3, town4, town5, town6]}
  - {from: warehouse4, to: [city7, city8, city9, town7]}
  - {from: warehouse5, to: [city10, town8, town9, town10]}

priors:
  transition: {type: Dirichlet, concentration: 0.5}
  reward: {type: NormalInverseGamma, strength: 0.02, scale: 0.7} # little is known of the means, more of the noise

# The truth, which `fit` never reads. It made the history, and lets you check the answer.
tables:
  transitions:
    punctuality: [0.35, 0.65]
    parts: # by the first supplier's signal, then the second's
      - [[0.9, 0.1, 0.0], [0.4, 0.5, 0.1], [0.3, 0.6, 0.1]]
      - [[0.4, 0.5, 0.1], [0.1, 0.3, 0.6], [0.05, 0.25, 0.7]]
      - [[0.3, 0.6, 0.1], [0.05, 0.25, 0.7], [0.0, 0.15, 0.85]]
    stock: [[0.7, 0.25, 0.05], [0.2, 0.6, 0.2], [0.05, 0.2, 0.75]]
    city shelves: # by the warehouse's stock, then its action
      - [[0.8, 0.2, 0.0], [0.6, 0.35, 0.05], [0.55, 0.35, 0.1]]
      - [[0.7, 0.25, 0.05], [0.25, 0.5, 0.25], [0.1, 0.35, 0.55]]
      - [[0.7, 0.25, 0.05], [0.15, 0.35, 0.5], [0.02, 0.08, 0.9]]
    town shelves:
      - [[0.4, 0.5, 0.1], [0.3, 0.5, 0.2], [0.3, 0.5, 0.2]]
      - [[0.4, 0.45, 0.15], [0.1, 0.35, 0.55], [0.1, 0.3, 0.6]]
      - [[0.4, 0.45, 0.15], [0.05, 0.15, 0.8], [0.02, 0.13, 0.85]]
  rewards: # by state, then action
    supplier cost: [[-1, -4], [-1, -4]]
    plant cost: [[-4, 0, 0], [-4, -7, 0], [-4, -7, -11]]
    warehouse cost: [[-0.3, -2, -4], [-0.6, -2, -4], [-1, -2.2, -4.2]]
    city margin: [[0.5, -0.3], [3, 2.6], [4.5, 6]]
    town margin: [[0.3, -0.3], [1.8, 1.3], [2.8, 2.5]]
  reward_noise: 0.6
