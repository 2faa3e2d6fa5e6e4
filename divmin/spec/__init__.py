"""Spec files: a problem declared in TOML, on tables of data."""

from divmin.spec.loading import load

__all__ = ["load"]
