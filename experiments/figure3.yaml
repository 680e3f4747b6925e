# Figure 3 of Robert, Faisal and Pike-Burke: wind farms of six and nine turbines. It needs the wind extra.
title: Wind farms
agents:
  psgrl: {}
  psrl: {}
grid:
  problem: [wind6, wind9]
episodes: 1000
seeds: 10
