# The default: gradient channels over the whole object, then in patches at the landmarks.
defaults:
  - /predictor@stages.s1.predictor: lin_ridge
  - /predictor@stages.s2.predictor: lin_ridge
  - /predictor@stages.s3.predictor: lin_ridge
  - /predictor@stages.s4.predictor: lin_ridge
  - /predictor@stages.s5.predictor: lin_ridge
  - /predictor@stages.s6.predictor: lin_ridge
  - /predictor@stages.s7.predictor: lin_ridge
  - _self_

name: standard
adapt: true  # to many images, and to objects whose shape varies much: see docs/models.md
degrade: 0.3
spread: 0.8
vote_noise: 0.15
stages:
  s1: {sampler: tiles, margin: 0.15}
  s2: {sampler: landmarks, size: 0.5, modes: 6}
  s3: {sampler: landmarks, size: 0.35, modes: 14}
  s4: {sampler: landmarks, size: 0.25, modes: 30}
  s5: {sampler: patches, size: 0.19, iterations: 2}
  s6: {sampler: patches, size: 0.14, iterations: 2}
  s7: {sampler: patches, size: 0.11}
