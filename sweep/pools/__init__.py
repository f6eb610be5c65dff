"""Fit tables, and their preparation for drawing."""
