"""The predictors that `fit` makes: their stored form, their backbones, and their adapter."""
