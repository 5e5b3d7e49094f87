# Section 4.2: three ways to the matrix R, and their basis images.
figure2:
  stage: {pixels: 3000, modes: 18, iterations: 2}
  predictors:
    lin_jac: {step: 0.5}
    lin_pcr: {variance: 0.8}
    boost_lin: {rounds: 100, pool: 1, shrinkage: 0.5, shared: true, line_search: false, ridge: 0}
