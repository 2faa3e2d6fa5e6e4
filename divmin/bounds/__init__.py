"""Section 4 of Altun and Smola as tools: the choice of ε, stability and risk, penalties, and priors."""

from divmin.bounds.bayes import posterior
from divmin.bounds.concentration import deviation, epsilon
from divmin.bounds.sensitivity import penalty_radius, penalty_weight, stability

__all__ = ["deviation", "epsilon", "penalty_radius", "penalty_weight", "posterior", "stability"]
