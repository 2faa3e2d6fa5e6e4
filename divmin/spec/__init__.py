"""Spec files: a problem declared in TOML, on tables in CSV."""

from divmin.spec.loading import load

__all__ = ["load"]
