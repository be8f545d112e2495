"""Tables and plots. They lay out numbers and compute no statistic."""
