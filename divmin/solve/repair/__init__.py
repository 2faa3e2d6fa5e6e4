"""Moving a nearly feasible point until it is feasible to rounding."""
