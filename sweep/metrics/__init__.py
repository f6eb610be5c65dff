"""Reductions from a cube to labelled arrays."""

from sweep.metrics.cosmology import delta_fm, delta_w, emd, kld, posterior
from sweep.metrics.summary import summary

__all__ = ["delta_fm", "delta_w", "emd", "kld", "posterior", "summary"]
