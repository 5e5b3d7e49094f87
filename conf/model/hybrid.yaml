# The paper's hybrid AAM (section 4.4): a non-linear stage for the pose, then three linear ones.
defaults:
  - /predictor@stages.s1.predictor: boost_nonlin
  - /predictor@stages.s2.predictor: boost_lin
  - /predictor@stages.s3.predictor: boost_lin
  - /predictor@stages.s4.predictor: boost_lin
  - _self_

name: hybrid
rotation: 10
shift: 0.06
scale: 0.08
reshape: 0.5
stretch: 0
held_out: 0
parts: 2
resolution: 128
stages:
  s1: {pixels: 1000, modes: 0, input: texture, iterations: 1}
  s2: {pixels: 1000, modes: 6, input: texture, iterations: 1}
  s3: {pixels: 3000, modes: 12, input: texture, iterations: 1}
  s4: {pixels: 3000, modes: 18, input: texture, iterations: 1}
