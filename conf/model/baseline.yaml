# The paper's baseline AAM (section 4.4): one model, principal component regression, four iterations.
defaults:
  - /predictor@stages.s1.predictor: lin_pcr
  - _self_

name: baseline
rotation: 10
shift: 0.06
scale: 0.08
around: truth
reshape: 0.5
stretch: 0
held_out: 0
parts: 2
resolution: 128
stages:
  s1: {pixels: 3000, modes: 18, input: residual, iterations: 4}
