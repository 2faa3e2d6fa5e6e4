"""A form goes in and candidate points come out. Nothing here claims anything."""
