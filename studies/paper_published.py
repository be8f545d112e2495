"""The numbers printed in Liu, Liu, Sasaki and Wan, for setting beside ours.

Source: "Nonparametric Uniform Inference in Binary Classification and Policy Values", Tables 2 to 5.
"""

from typing import Literal

import pandas as pd

NULLS = ["g <= 0", "g >= 0"]
SIZES = [250, 500, 1000]
LOSSES = ["logistic", "exponential", "squared"]
ORDERS = [2, 3, 4]
SIDES = ["two-sided", "left", "right"]
COSTS = [0, 774]
SIEVES: list[int | Literal["linear"]] = ["linear", 3]
BENCHMARKS = ["everyone", "random"]

TABLE_2 = pd.DataFrame(
    [
        [0.977, 0.992, 0.994, 0.971, 0.979, 0.975, 0.971, 0.979, 0.975],
        [0.987, 0.995, 0.999, 0.977, 0.994, 0.996, 0.977, 0.994, 0.996],
        [0.993, 0.998, 0.999, 0.988, 0.997, 0.995, 0.988, 0.997, 0.995],
        [0.977, 0.989, 0.995, 0.965, 0.971, 0.974, 0.965, 0.971, 0.974],
        [0.992, 0.995, 0.996, 0.985, 0.988, 0.992, 0.985, 0.988, 0.992],
        [0.992, 0.997, 0.998, 0.991, 0.997, 0.995, 0.991, 0.997, 0.995],
    ],
    index=pd.MultiIndex.from_product([NULLS, SIZES], names=["null", "n"]),
    columns=pd.MultiIndex.from_product([LOSSES, ORDERS], names=["loss", "k"]),
)

TABLE_3 = pd.DataFrame(
    [[0.790, 0.990], [0.000, 0.000], [0.881, 0.996]], index=SIDES, columns=BENCHMARKS
)

TABLE_4 = pd.DataFrame(
    [
        [1285, 901, 1668],
        [1247, 867, 1626],
        [502, 16, 988],
        [1338, 943, 1733],
        [1247, 867, 1626],
        [499, 9, 990],
        [533, 120, 946],
        [473, 93, 852],
        [111, -376, 598],
        [566, 160, 972],
        [473, 93, 852],
        [109, -381, 598],
    ],
    index=pd.MultiIndex.from_product(
        [COSTS, SIEVES, ["learned", *BENCHMARKS]], names=["cost", "k", "rule"]
    ),
    columns=["gain", "lower", "upper"],
)

TABLE_5 = pd.DataFrame(
    [
        [0.514, 0.000, 0.282, 0.000],
        [0.766, 1.000, 0.877, 1.000],
        [0.234, 0.000, 0.123, 0.000],
        [0.669, 0.048, 0.339, 0.042],
        [0.691, 0.978, 0.862, 0.979],
        [0.309, 0.022, 0.138, 0.021],
    ],
    index=pd.MultiIndex.from_product([COSTS, SIDES], names=["cost", "side"]),
    columns=pd.MultiIndex.from_product([SIEVES, BENCHMARKS], names=["k", "against"]),
)
