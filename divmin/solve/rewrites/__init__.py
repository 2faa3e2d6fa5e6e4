"""Forms that a solver finds easier, each with its way back for points and multipliers."""
