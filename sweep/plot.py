"""The report's figures. Each takes a cube and returns a Matplotlib figure."""

__all__: list[str] = []
