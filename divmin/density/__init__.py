"""Problems in a density: solved on quadrature rules, and judged on the whole domain."""

from divmin.density.refinement import discretise, solve_density

__all__ = ["discretise", "solve_density"]
