"""Candidate points go in and a verdict comes out. This is the only package that makes claims."""

from divmin.verify.faces import on_faces
from divmin.verify.gap import Bracket, Ledger
from divmin.verify.qualification import Decision, Qualifier, Standing
from divmin.verify.rays import ray

__all__ = ["Bracket", "Decision", "Ledger", "Qualifier", "Standing", "on_faces", "ray"]
