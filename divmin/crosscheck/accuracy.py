"""How far a number may be trusted, by where it came from. Each is a share of the size of that number."""

# After a few arithmetic operations.
ROUNDING = 1e-12
# After a pseudo-inverse or an eigendecomposition. Smaller singular values of unit rows count as 0.
ALGEBRA = 1e-9
# A solver's optimal value. Two dual functions agree if they differ by this share of the size of their terms.
VALUE = 1e-6
# A number that was fitted to such values.
FITTED = 1e-5
# A solver's optimal point, or the ratio of two. It has about half the digits of the value.
POINT = 2e-4
# A difference that none of these errors explains.
CLEAR = 1e-3
