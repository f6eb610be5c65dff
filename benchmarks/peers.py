"""cosmologix's best fit, with its compilation left out. It needs the `bench` extra."""

from collections.abc import Callable

import numpy as np


def cosmologix_fit(z: np.ndarray, mu: np.ndarray, mu_err: np.ndarray) -> Callable[[], tuple[float, float]]:
    """A warm function that returns the best-fit w and its Fisher error, with the prior Om = 0.3 +- 0.01."""
    import jax.numpy as jnp
    from cosmologix import fitter, likelihoods, parameters

    both = fitter.LikelihoodSum(
        [likelihoods.DiagMuMeasurements(z, mu, mu_err), likelihoods.Chi2("Omega_bc", 0.3, 0.01)]
    )
    start = both.initial_guess(dict(parameters.get_cosmo_params(), H0=70.0))
    free = {name: start[name] for name in ("w", "Omega_bc", "M")}
    fixed = {name: value for name, value in start.items() if name not in free}
    residuals, jacobian = fitter.gauss_newton_prep(both.weighted_residuals, free)
    x0 = fitter.flatten_vector(free)

    def fit() -> tuple[float, float]:
        best, _ = fitter.gauss_newton_partial(residuals, jacobian, x0, fixed)
        slopes = jacobian(best, fixed)
        return float(best[0]), float(jnp.linalg.inv(slopes.T @ slopes)[0, 0]) ** 0.5

    fit()
    return fit
