"""Problems in a density: solved on quadrature rules, and judged on the whole domain."""

from divmin.density.refinement import settled, shown

__all__ = ["settled", "shown"]
