"""The rule by which any spectrum is integrated over one bandpass, behind Milky Way dust."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.polynomial import chebyshev

from sweep.errors import SweepError
from sweep.kernels.salt.records import NODES, STEP
from sweep.lightcurves.models import Band, load_band, load_dust

if TYPE_CHECKING:
    from sweep.kernels.compiler import Floats

#: How far a band may reach from its mean wavelength, in ln(wavelength).
REACH = 1.5
#: Samples of a bandpass in its integrals.
_SAMPLES = 4000


class BandQuadrature(NamedTuple):
    """A bandpass, sampled finely for a spectrum, and at a few nodes for the smooth laws of colour and dust.

    Attributes
    ----------
    mean_wave, ends
        Its mean, first and last wavelengths (Angstrom).
    log_wave, photons
        Each sample's ln(wavelength), and its weight, which turns f_lambda into a flux at zero point 0 (AB).
    node_wave, lagrange
        Each node's ln(wavelength), and its Lagrange polynomial at the samples, shape (sample, node).
    extinction
        The optical depth per unit E(B-V) at each node, and last at the mean wavelength.
    """

    mean_wave: float
    ends: tuple[float, float]
    log_wave: Floats
    photons: Floats
    node_wave: Floats
    lagrange: Floats
    extinction: Floats


def band_quadrature(band: str | Band, law: str) -> BandQuadrature:
    """Load a band, and sample it behind one of `DUST_LAWS`."""
    from sncosmo import get_magsystem
    from sncosmo.constants import HC_ERG_AA

    bandpass = load_band(band)
    ends = bandpass.minwave(), bandpass.maxwave()
    centre, low, high = np.log([bandpass.wave_eff, *ends])
    if not max(centre - low, high - centre) < REACH - STEP:
        raise SweepError(f"the band {bandpass.name!r} is too wide: trim the ends where it transmits nothing")
    samples = (np.arange(_SAMPLES) + 0.5) * (2 / _SAMPLES) - 1
    log_wave = 0.5 * (low + high + samples * (high - low))
    wave = np.exp(log_wave)
    photons = bandpass(wave) * wave**2 * (high - low) / _SAMPLES / HC_ERG_AA
    photons /= get_magsystem("ab").zpbandflux(bandpass)
    nodes, lagrange = _gauss_nodes(samples, photons)
    node_wave = 0.5 * (low + high + nodes * (high - low))
    extinction = -np.log(load_dust(law).propagate(np.exp([*node_wave, centre]), np.ones(NODES + 1)))
    return BandQuadrature(bandpass.wave_eff, ends, log_wave, photons, node_wave, lagrange, extinction)


def _gauss_nodes(samples: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The nodes of Gauss's rule for these weights, and each one's Lagrange polynomial at the samples.

    Nodes that ignored the weights would lie far out in a band's wings. In the ultraviolet a very blue colour
    makes the factor there enormous, and its error would swamp the whole band.
    """
    terms = chebyshev.chebvander(samples, NODES - 1)
    basis = np.linalg.qr(terms * np.sqrt(np.abs(weights))[:, None]).Q
    nodes = np.linalg.eigvalsh(basis.T @ (samples[:, None] * basis))
    return nodes, terms @ np.linalg.inv(chebyshev.chebvander(nodes, NODES - 1))
