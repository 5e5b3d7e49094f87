# Section 4.3: final error against initial displacement, in multiples of that in training.
figure3:
  displacements: [0.1, 0.25, 0.5, 0.75, 1.0, 1.5, 2.0, 2.5]
  stage: {pixels: 3000, modes: 18, iterations: 2}
  predictors:
    lin_jac: {step: 0.5}
    lin_pcr: {variance: 0.8}
    boost_lin: {rounds: 100, pool: 1, shrinkage: 0.5, shared: true, line_search: false, ridge: 0}
    boost_nonlin: {rounds: 100, pool: 1, shrinkage: 0.2, shared: true, line_search: false, candidates: 4000}
