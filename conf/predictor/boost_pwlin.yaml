# Pooled boosting of piecewise linear functions of Haar-like features. See boost_lin for the shared settings.
name: boost_pwlin
rounds: 15
pool: 20
shrinkage: 1.0
line_search: true
shared: false
max_overlap: 0.7
bins: 4
candidates: 1500  # features drawn from the grid
