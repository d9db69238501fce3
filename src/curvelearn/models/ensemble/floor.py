"""Keep a blend's probabilities and expected counts away from zero, where least squares may take them."""

from dataclasses import dataclass, replace

import numpy as np

from curvelearn._typing import Array
from curvelearn.models.ensemble.stacking import FittedBlend
from curvelearn.models.likelihood import Likelihood, Linked
from curvelearn.models.protocols import Predictor
from curvelearn.preprocessing.encoders import Features

SHARES = (0.03, 0.1, 0.3, 0.6)


@dataclass(frozen=True, eq=False)
class Floored:
    """A prediction of at least a `share` of a `guide`'s, or of the mean curve if that is less. Failures likewise."""

    inner: Predictor
    guide: Linked
    share: float

    def predict(self, features: Features) -> Array:
        return self.apply(self.inner.predict(features), self.guide.predict(features), features)

    def apply(self, standardised: Array, guided: Array, features: Features) -> Array:
        response, likelihood = self.guide.response, self.guide.likelihood
        guide = response.decode(guided)
        predicted = np.maximum(response.decode(standardised), self.share * np.minimum(guide, response.fpca.mean))
        if likelihood.family.name == "binomial":
            trials = likelihood.exposure(features)
            predicted = np.minimum(predicted, trials - self.share * (trials - guide))
        return response.standardise(predicted)


def with_floor(blend: FittedBlend, likelihood: Likelihood) -> FittedBlend:
    """The blend, floored by its first member that has a link, at the share with the least held-out deviance."""
    stack = blend.stack
    guides = [own.trained for own in stack.finished if own.trained and isinstance(own.trained.predictor, Linked)]
    if likelihood.family.is_gaussian or not guides or len(stack.finished) == 1:
        return blend
    whole, *by_fold = (own for own in (guides[0].predictor, *guides[0].by_fold) if isinstance(own, Linked))
    tested, guided = stack.data[stack.tested], stack.predictions([*by_fold])
    rates, exposures = likelihood.rates_of(tested), likelihood.exposure(tested.features)

    def floored(share: float) -> Array:
        return Floored(blend.predictor, whole, share).apply(blend.record.predictions, guided, tested.features)

    def loss(share: float) -> float:
        mean = rates.family.inside(tested.response.decode(floored(share)) / exposures, likelihood.margin)
        return rates.loss(rates.family.link(mean))

    share = min(SHARES, key=loss)
    return replace(
        blend,
        predictor=Floored(blend.predictor, whole, share),
        by_fold=[Floored(inner, guide, share) for inner, guide in zip(blend.by_fold, by_fold, strict=True)],
        record=blend.record.with_predictions(floored(share)),
    )
