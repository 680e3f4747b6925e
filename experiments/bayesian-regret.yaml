# The Bayesian regret of Theorem 5.1 in Robert, Faisal and Pike-Burke, as graphs grow wider.
# Each seed draws its tables from the prior that PSGRL is given. Only the structure is the flow problem's.
title: Bayesian regret as graphs grow
problem:
  supply: 1
  contexts: paper
truth: uniform
priors:
  uniform:
    transition: {type: Dirichlet, concentration: 1}
    reward: {type: Categorical, values: [0, 1]}
  unpooled: {transition: Dirichlet, reward: NormalInverseGamma}
agents:
  psgrl: {priors: uniform}
  psrl: {priors: unpooled}
grid:
  problem: [grid1x3, grid2x3, grid3x3, grid4x3, grid5x3]
episodes: 1000
seeds: 40
