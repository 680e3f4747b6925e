# Xu and Tewari's section 6: two cycles of four positions, whose diameter is infinite and bias span 2.
title: An infinite diameter
problem: cycles
agents:
  scal: {span: 2}
  scal-theory: {type: scal, span: 2, transition_constant: 18, reward_constant: 12}
  dorl:
  psrl:
  flat-scal: {span: 2}
  ucrl2:
steps: 200000
seeds: 5
