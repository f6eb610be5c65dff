"""Constraints on w from one sample."""
