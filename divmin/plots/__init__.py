"""Pictures of results. Each draws on ``ax``, or on a new figure, and returns the matplotlib axes."""

from divmin.plots.charts import balance, histogram, path, weights
from divmin.plots.geometry import polytope
from divmin.plots.heat import heatmap

__all__ = ["balance", "heatmap", "histogram", "path", "polytope", "weights"]
