"""The words in which a user declares a problem, and their lowering to a form."""
