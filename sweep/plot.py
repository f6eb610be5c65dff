"""The report's figures. Each takes a cube, or its `metrics.Reduction`, and returns a Matplotlib figure."""

from sweep.report.hubble_figure import hubble
from sweep.report.paper_figures import case_metrics, classification, divergences, posteriors
from sweep.report.scores import score_curves, score_ranking
from sweep.report.trial_figures import convergence, shifts

__all__ = [
    "case_metrics",
    "classification",
    "convergence",
    "divergences",
    "hubble",
    "posteriors",
    "score_curves",
    "score_ranking",
    "shifts",
]
