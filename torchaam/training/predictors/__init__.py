"""Learning one stage's update predictor: regression and boosting."""
