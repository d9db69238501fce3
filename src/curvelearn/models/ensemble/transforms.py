"""A member that learnt the root or the logarithm of the response. Only model files up to version 2 hold one."""

from dataclasses import dataclass

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.protocols import Predictor
from curvelearn.preprocessing.encoders import Features


@dataclass(frozen=True, eq=False)
class ResponseTransform:
    kind: str  # "sqrt" or "log", of the height above `origin`, and then standardised
    origin: Array
    mean: Array
    std: float


@dataclass(frozen=True, eq=False)
class Untransformed:
    inner: Predictor
    transform: ResponseTransform
    correction: Array  # turns a median into a mean

    def predict(self, features: Features) -> Array:
        transformed = self.transform.mean + self.transform.std * self.inner.predict(features)
        if self.transform.kind == "sqrt":
            return self.transform.origin + np.maximum(transformed, 0) ** 2 + self.correction
        return self.transform.origin + np.exp(np.minimum(transformed, 30)) * self.correction
