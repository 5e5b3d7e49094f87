# For free limbs and very varied shapes: each landmark is sought with probes. standard turns into this by itself.
defaults:
  - /predictor@stages.s1.predictor: lin_ridge
  - /predictor@stages.s2.predictor: lin_ridge
  - /predictor@stages.s3.predictor: lin_ridge
  - /predictor@stages.s4.predictor: lin_ridge
  - /predictor@stages.s5.predictor: lin_ridge
  - /predictor@stages.s6.predictor: lin_ridge
  - _self_

name: flexible
reshape: 0.4
stretch: 0.0
resolution: 80
degrade: 0.3
spread: 0.65
vote_noise: 0.15
stages:
  s1: {sampler: tiles, margin: 0.15, predictor: {ridge_factor: 2.0}}
  s2: {sampler: landmarks, size: 0.5, modes: 6, predictor: {ridge_factor: 2.0}}
  s3: {sampler: patches, size: 0.17, probes: 16}
  s4: {sampler: patches, size: 0.17, probes: 16}
  s5: {sampler: patches, size: 0.2, samples: 21, cells: 5, iterations: 2}
  s6: {sampler: patches, size: 0.15, samples: 21, cells: 5, iterations: 2}
