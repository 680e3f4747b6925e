# Xu and Tewari's Theorem 4.3: products of the MDP of Jaksch, Ortner and Auer, each made hardest for this
# many steps. One copy's bias span is about an eighth of the diameter.
title: The lower-bound family
problem: {name: jao, steps: 30000}
agents: [psrl, dorl]
grid:
  problem.copies: [1, 2]
  problem.diameter: [16, 64, 256]
steps: 30000
seeds: 20
