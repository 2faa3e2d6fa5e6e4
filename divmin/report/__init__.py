"""One HTML page of a problem and its result, which needs no network and runs no script."""

from divmin.report.layout import page

__all__ = ["page"]
