"""The form, its dualiser, and the rewrites that map forms to forms."""

from divmin.duality.dualiser import Duality, dualise
from divmin.duality.emission import emit
from divmin.duality.evaluation import evaluate_emitted
from divmin.duality.form import Form, Pairing, Term
from divmin.duality.merging import merged
from divmin.duality.naming import distinctly_named
from divmin.duality.preparation import centred, frozen
from divmin.duality.rescaling import rescaled
from divmin.duality.split import Split
from divmin.duality.units import EPSILON, Units

__all__ = [
    "EPSILON", "Duality", "Form", "Pairing", "Split", "Term", "Units",
    "centred", "distinctly_named", "dualise", "emit", "evaluate_emitted", "frozen", "merged", "rescaled",
]  # fmt: skip
