"""The form, its dualiser, and the rewrites that map forms to forms."""

from divmin.duality.dualiser import Duality, dualise
from divmin.duality.emission import emit
from divmin.duality.evaluation import evaluate_emitted
from divmin.duality.form import Form, Pairing, Term
from divmin.duality.freezing import ParameterValues, frozen
from divmin.duality.merging import merged
from divmin.duality.naming import distinctly_named

__all__ = [
    "Duality", "Form", "Pairing", "ParameterValues", "Term",
    "distinctly_named", "dualise", "emit", "evaluate_emitted", "frozen", "merged",
]  # fmt: skip
