"""The two PLAsTiCC surveys of Malz et al., as the built-in and the fetched pools both describe them."""

#: Table 1: the light curves of each class that survive a SALT2 fit, and their percentage of the class.
TABLE_1: dict[str, dict[str, tuple[int, float]]] = {
    "ddf": {
        "Ia": (8613, 63.9),
        "II": (1028, 6.3),
        "Iax": (362, 41.3),
        "Ibc": (196, 8.4),
        "CART": (19, 13.4),
        "AGN": (1, 0.2),
        "91bg": (4, 0.9),
        "SLSN": (4, 2.9),
        "TDE": (1, 1.3),
    },
    "wfd": {
        "Ia": (999_789, 60.7),
        "II": (72_319, 7.4),
        "Iax": (8993, 14.3),
        "Ibc": (11_603, 6.7),
        "CART": (1136, 11.9),
        "AGN": (146, 0.1),
        "91bg": (308, 0.8),
        "SLSN": (503, 1.4),
        "PISN": (9, 0.8),
        "ILOT": (22, 1.3),
        "KN": (1, 0.8),
    },
}

#: The chance, relative to an Ia's, that the fiducial classifier calls each class Ia. These give
#: Table 1's populations the make-up of the authors' fiducial samples.
FIDUCIAL: dict[str, dict[str, float]] = {
    "ddf": {"Ia": 1.0, "II": 0.139, "Iax": 0.486, "Ibc": 0.091},
    "wfd": {"Ia": 1.0, "II": 0.161, "Iax": 0.395, "Ibc": 0.044},
}

#: The name and size of the simulated low-redshift sample that joins both surveys.
ANCHOR, ANCHOR_SIZE = "lowz", 147


def population(survey: str) -> dict[str, int]:
    """Objects of each class after the light-curve fit."""
    return {name: count for name, (count, _) in TABLE_1[survey].items()}


def submitted(survey: str) -> dict[str, int]:
    """Objects of each class before the fit, as precise as Table 1's percentages."""
    return {name: round(100 * count / percent) for name, (count, percent) in TABLE_1[survey].items()}
