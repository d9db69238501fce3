"""The tables of the two papers: their figures, and the curvelearn model that stands for each column."""

from typing import NamedTuple

from curvelearn.datasets import SCENARIOS

STOPS = {"mean": "mean", "median": "median", "max": "max", "min": "min", "Wavg": "weights", "held out": "validation"}
ROUGHNESS = {"lambda_b": 1e-6, "lambda_w": "cv", "stopping": None}

# A column's heading -> a short name and its settings.
METHODS = {
    "FFLM": ("linear", {}),
    "FoS": ("linear", {}),
    "CAM": ("additive", {}),
    "FAM": ("additive", {}),
    **{name: (name.lower(), {}) for name in ("NN", "FNN", "FFDNN", "FFBNN", "NNBB", "NNSS", "NNBR", "NNSR")},
    "FFDNN_R": ("ffdnn", ROUGHNESS),
    "FFBNN_R": ("ffbnn", ROUGHNESS),
    **{f"{n} {label}": (n.lower(), {"stopping": rule}) for n in ("FFDNN", "FFBNN") for label, rule in STOPS.items()},
    "NNBR(P)": ("nnbr", {"size": 10, "penalty": "curvature", "smoothing": "points"}),
    "NNSR 99%": ("nnsr", {"size": 0.99}),
}


class Table(NamedTuple):
    title: str
    measure: str  # "RMSE" or "MSE"
    repeats: tuple[int, int]  # in the short form, and in the paper
    methods: tuple[str, ...]
    published: dict[str, tuple[float | None, ...]]  # by problem, a figure for each method


def by_scenario(*rows):
    return dict(zip(SCENARIOS, rows, strict=True))


RAO_METHODS = ("FFLM", "CAM", "NN", "FNN", "FFDNN", "FFBNN")
TABLES = {
    "2": Table(
        "Rao and Reimherr, Table 2: simulations",
        "RMSE",
        (1, 100),
        RAO_METHODS,
        by_scenario(
            (1.014, 1.014, 1.011, 1.007, 1.009, 1.003),
            (1.732, 1.409, 1.651, 1.578, 1.225, 1.213),
            (1.572, 1.505, 1.089, 1.056, 1.019, 1.047),
            (2.106, 1.875, 2.123, 1.854, 1.422, 1.552),
            (1.672, 1.221, 1.072, 1.059, 1.025, 1.052),
            (6.777, 4.624, 4.098, 3.575, 2.293, 2.633),
        ),
    ),
    "3": Table(
        "Rao and Reimherr, Table 3: early stopping and the roughness penalty",
        "RMSE",
        (1, 100),
        ("FFDNN", "FFDNN_R", "FFBNN", "FFBNN_R"),
        by_scenario(
            (1.009, 1.010, 1.003, 1.004),
            (1.225, 1.328, 1.213, 1.335),
            (1.019, 1.043, 1.047, 1.116),
            (1.422, 1.549, 1.552, 1.631),
            (1.025, 1.026, 1.054, 1.065),
            (2.293, 2.133, 2.337, 2.783),
        ),
    ),
    "4": Table(
        "Rao and Reimherr, Table 4: real data",
        "RMSE",
        (3, 20),  # the paper gives no count
        RAO_METHODS,
        {
            "adelaide": (188.376, 140.917, 208.296, 180.816, 126.219, 128.049),
            "bike": (42.164, 36.002, 38.575, 36.849, 33.141, 33.113),
        },
    ),
    "5": Table(
        "Rao and Reimherr, Table 5: stopping rules for FFDNN",
        "RMSE",
        (1, 100),
        tuple(f"FFDNN {label}" for label in STOPS),
        by_scenario(
            (3.054, 3.054, 1.949, 3.054, 1.034, 1.009),
            (1.083, 1.099, 1.089, 1.087, 1.114, 1.225),
            (1.026, 1.027, 1.043, 1.019, 1.168, 1.028),
            (1.550, 1.563, 1.573, 1.692, 2.164, 1.422),
            (1.094, 1.175, 1.093, 1.202, 1.420, 1.025),
            (3.037, 3.030, 3.017, 2.293, 3.010, 2.316),
        ),
    ),
    "6": Table(
        "Rao and Reimherr, Table 6: stopping rules for FFBNN",
        "RMSE",
        (1, 100),
        tuple(f"FFBNN {label}" for label in STOPS),
        by_scenario(
            (1.324, 1.352, 1.197, 1.208, 1.625, 1.003),
            (1.060, 1.060, 1.059, 1.064, 1.356, 1.213),
            (1.378, 1.378, 1.378, 1.378, 1.381, 1.047),
            (2.069, 2.085, 2.043, 2.426, 2.467, 1.552),
            (1.717, 1.717, 1.717, 1.633, 1.608, 1.052),
            (3.045, 3.002, 2.034, 2.962, 2.958, 2.633),
        ),
    ),
    "designs": Table(
        "Wu, Beaulac and Cao: simulations",
        "MSE",
        (2, 20),
        ("FoS", "NNBB", "NNSS", "NNBR", "NNSR", "NNSR 99%"),
        {
            "design 1": (49.20, 5.14, 5.98, 4.95, 5.91, None),
            "design 2": (4559.20, 38.33, 286.23, 36.38, 265.50, None),
            "design 3": (4.17, 4.18, 4.16, 4.13, 4.17, None),
            "design 4": (4.01, 4.19, 6.66, 4.07, 5.94, None),
            "design poster": (24.5373, 3.8478, 5.7422, 1.1548, 1.7862, None),
        },
    ),
    "fertility": Table(
        "Wu, Beaulac and Cao: fertility",
        "MSE",
        (5, 20),
        ("FoS", "NNBB", "NNSS", "NNBR", "NNBR(P)", "NNSR", "FAM"),
        {"fertility": (1177.98, 1031.87, 992.50, 1060.50, 1059.07, 1047.46, 1317.33)},
    ),
}
