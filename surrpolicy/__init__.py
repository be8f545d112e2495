"""Who should be treated, what that rule is worth, and whether it beats treating everyone."""

from surrpolicy import bounds, datasets
from surrpolicy.core.losses import Loss
from surrpolicy.data.arm_benchmarks import always
from surrpolicy.errors import ConvergenceWarning, OverlapWarning, PolicyError, SeparationWarning
from surrpolicy.formula.legendre import legendre
from surrpolicy.models.decisions import cost_sensitive, maxscore, utility
from surrpolicy.models.highdim import HighDimModel, highdim_policy
from surrpolicy.models.model import PolicyModel
from surrpolicy.models.welfare import policy
from surrpolicy.results.bands import Band
from surrpolicy.results.benchmark_tests import BenchmarkTest
from surrpolicy.results.comparison import compare
from surrpolicy.results.evaluated import RuleResults
from surrpolicy.results.policy_results import PolicyResults
from surrpolicy.results.value import ValueInterval
from surrpolicy.results.wide import HighDimResults
from surrpolicy.rules.learner import Fit, Learner, Task
from surrpolicy.rules.rule import PolicyRule, load_rule
from surrpolicy.rules.training import TrainingData
from surrpolicy.rules.tree.learner import Tree

__version__ = "0.1.0"

__all__ = [
    "Band",
    "BenchmarkTest",
    "ConvergenceWarning",
    "Fit",
    "HighDimModel",
    "HighDimResults",
    "Learner",
    "Loss",
    "OverlapWarning",
    "PolicyError",
    "PolicyModel",
    "PolicyResults",
    "PolicyRule",
    "RuleResults",
    "SeparationWarning",
    "Task",
    "TrainingData",
    "Tree",
    "ValueInterval",
    "always",
    "bounds",
    "compare",
    "cost_sensitive",
    "datasets",
    "highdim_policy",
    "legendre",
    "load_rule",
    "maxscore",
    "policy",
    "utility",
]
