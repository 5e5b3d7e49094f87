# Regression on the canonical correlation directions.
name: lin_cca
correlation: 0.3  # weaker directions are dropped
ridge: auto
