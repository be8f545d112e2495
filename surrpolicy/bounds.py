"""Generalisation bounds for rules learned by weighted classification."""

from surrpolicy.rules.wide.bounds import (
    bounded_risk_bound,
    margin_vc_dimension,
    subgaussian_risk_bound,
    welfare_bound,
)

__all__ = ["bounded_risk_bound", "margin_vc_dimension", "subgaussian_risk_bound", "welfare_bound"]
