"""Declare a divergence minimisation, get its Fenchel dual, solve both, verify.

The public names load on first use, so that importing the package does not import cvxpy.
"""

import lazy_loader as _lazy_loader

__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
