# Figure 3 of Robert, Faisal and Pike-Burke: wind farms of six and nine turbines. It needs the wind extra.
title: Wind farms
priors:
  quiet:  # rewards have about 0.1 MW of noise, and their means are uncertain by about 3 MW
    reward: {type: NormalInverseGamma, scale: 0.1, strength: 0.001}
agents:
  psgrl: {}
  psrl: {}
  psgrl-quiet: {type: psgrl, priors: quiet}
  psrl-quiet: {type: psrl, priors: quiet}
grid:
  problem: [wind6, wind9]
episodes: 1000
seeds: 10
