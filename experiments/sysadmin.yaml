# Xu and Tewari's comparison, on the SysAdmin of their code: one model drawn for each network.
title: SysAdmin on rings and three legs
agents:
  psrl:
  dorl:
  rmax-5: {type: rmax, known_after: 5}
  rmax-10: {type: rmax, known_after: 10}
grid:
  problem: [paper-ring4, paper-legs4, paper-ring7, paper-legs7]
steps: 30000
seeds: 10
