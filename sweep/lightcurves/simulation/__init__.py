"""The simulator's parts: its spec, cadences, spectra, populations and output."""
