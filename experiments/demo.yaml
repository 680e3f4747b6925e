# A problem in which both exploring and the graph matter. All three agents have the default priors.
title: Cheese cellars
problem: ../models/cellars.yaml
agents:
  psgrl: {}
  flat psrl: {type: psrl}
  greedy: {type: mean}
episodes: 500
seeds: 20
keep_episodes: true
