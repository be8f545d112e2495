"""Numerics on arrays: losses, solvers and sums over blocks of rows."""
