"""Monte Carlo studies: designs with a known truth, and one runner for any experiment on them."""

from surrpolicy.simulation.calibration import Calibration
from surrpolicy.simulation.choices import choice_design, utility_design
from surrpolicy.simulation.design import Design
from surrpolicy.simulation.runner import ReplicationWarning, replicate, simulate, summarize
from surrpolicy.simulation.target import population_fit
from surrpolicy.simulation.treatments import paper_design, treatment_design

__all__ = [
    "Calibration",
    "Design",
    "ReplicationWarning",
    "choice_design",
    "paper_design",
    "population_fit",
    "replicate",
    "simulate",
    "summarize",
    "treatment_design",
    "utility_design",
]
