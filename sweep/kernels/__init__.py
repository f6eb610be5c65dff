"""Numba kernels: arrays in, arrays out, serial and free of the GIL. Not public API."""
