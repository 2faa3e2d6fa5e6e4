"""The catalogue of generators. Each is declared beside its conjugate."""
