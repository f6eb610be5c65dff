"""Blocks of trials, the cube on disk, and the clusters that fill it."""
