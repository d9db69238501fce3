"""What the public functions accept."""

import os
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
from narwhals.typing import IntoFrame, IntoSeries
from numpy.typing import ArrayLike

from curvelearn.data.inputs import Inputs
from curvelearn.data.sample import Sample

PathLike: TypeAlias = str | os.PathLike[str]
Seed: TypeAlias = int | np.random.Generator | np.random.RandomState | None
Table: TypeAlias = pd.DataFrame | IntoFrame
ColumnLike: TypeAlias = ArrayLike | Sequence[object] | IntoSeries  # a number or a label for each row
CurvesLike: TypeAlias = Sample | Table | ArrayLike  # Curves, Surfaces, or a wide table or array of them
ResponseLike: TypeAlias = CurvesLike | Mapping[str, CurvesLike]
InputsLike: TypeAlias = Inputs | CurvesLike | Mapping[str, Sample | ColumnLike]
