"""From light curves to pools: read, fit, simulate."""
