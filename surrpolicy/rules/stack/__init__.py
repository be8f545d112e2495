"""Boosted trees, and a stack of several estimates of the effects, as kinds of rule."""
