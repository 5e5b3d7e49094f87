# Pooled boosting of linear functions of Haar-like features, collapsed to one matrix R.
name: boost_lin
rounds: 15  # the paper's M
pool: 30  # K: learners per round, each weighted shrinkage / pool
shrinkage: 1.0  # λ
line_search: true  # scale each round's pool to fit best, before shrinking it
shared: false  # one choice of features for all parameters, or one for each
max_overlap: 0.7  # a feature with a greater cosine to a better one stays out of the pool; 1 turns that off
ridge: auto
