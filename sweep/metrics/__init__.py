"""Reductions from a cube to labelled arrays."""
