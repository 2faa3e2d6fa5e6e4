"""Pictures of results. Each draws on ``ax``, or on a new figure, and returns the matplotlib axes."""

from divmin.plots.charts import balance, histogram, path, weights
from divmin.plots.geometry import polytope

__all__ = ["balance", "histogram", "path", "polytope", "weights"]
