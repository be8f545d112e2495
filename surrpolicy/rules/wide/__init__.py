"""Rules from more covariates than rows: the slides' estimators and their bounds."""
