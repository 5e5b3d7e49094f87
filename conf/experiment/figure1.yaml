# Section 4.1: error against shrinkage, for M rounds of K piecewise constant learners.
figure1:
  ensembles: [[1, 100], [10, 10], [100, 1], [10, 20], [10, 100]]
  shrinkages: [0.05, 0.1, 0.2, 0.35, 0.6, 1.0, 1.6, 2.5, 4.0]
  stage:
    pixels: 3000
    modes: 18
    iterations: 2
    predictor: {name: boost_nonlin, shared: true, line_search: false, max_overlap: 1, candidates: 4000}
