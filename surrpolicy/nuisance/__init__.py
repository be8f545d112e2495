"""Cross-fitted outcome models and propensities, and the scores made from them."""
