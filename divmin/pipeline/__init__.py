"""The order of work that takes a form to a verdict."""
