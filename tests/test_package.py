"""The package as a whole."""

import divmin as dm


def test_every_public_name_loads_and_has_a_docstring():
    assert [name for name in dm.__all__ if not getattr(dm, name).__doc__] == []
