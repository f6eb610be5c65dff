"""The one error that users are meant to see."""


class SweepError(ValueError):
    """Input that cannot give a trustworthy result. The message names the cause and the remedy."""
