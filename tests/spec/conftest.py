import pytest

import divmin as dm


@pytest.fixture
def load(tmp_path):
    """Loads a spec beside the given tables, each named by its keyword."""

    def loaded(spec, **tables):
        for name, content in tables.items():
            (tmp_path / f"{name}.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        (tmp_path / "spec.toml").write_text(spec, encoding="utf-8")
        return dm.load(tmp_path / "spec.toml")

    return loaded


@pytest.fixture
def refusal(load):
    def message(spec, **tables):
        with pytest.raises(dm.ModelError) as caught:
            load(spec, **tables)
        assert "spec.toml: " in str(caught.value)
        return str(caught.value)

    return message
