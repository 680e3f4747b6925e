# Figure 2 of Robert, Faisal and Pike-Burke: leaky flow on a chain and on two diamonds.
title: Leaky flow on diamonds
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
  problem: [chain, diamond9, diamond16]
episodes: 1000
seeds: 10
