# Figure 6 of Robert, Faisal and Pike-Burke: leaky flow on a chain and on three parallel chains of growing length.
title: Leaky flow on parallel chains
problem:
  contexts: paper
priors:
  paper:
    transition: {type: Dirichlet, concentration: 1}
    reward: {type: Categorical, values: [0, 1, 2]}
agents:
  psgrl: {priors: paper}
  psrl: {priors: paper}
grid:
  problem: [chain, grid3x1, grid3x2, grid3x3]
episodes: 1000
seeds: 10
