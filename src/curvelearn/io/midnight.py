"""Times of day along curves that run through midnight. They count on from 24, as a wide file's headers do."""

import numpy as np
import pandas as pd

from curvelearn._typing import Array

MIN_BREAK = 8  # hours without a reading that show where the day of unordered rows starts


def through_midnight(hours: Array, owners: Array) -> Array:
    """The hours of a long table's rows, with 24 added to those that come after their curve's midnight."""
    rows = pd.DataFrame({"owner": owners, "hour": hours}).dropna()
    by_curve = rows.groupby("owner")["hour"]
    steps = by_curve.diff()
    if rows["hour"].max() >= 24 or not (steps < 0).any():
        return hours
    falls = (steps < 0).groupby(rows["owner"])
    first, last, crosses = by_curve.first(), by_curve.last(), falls.any()
    # Rows in time order fall once, by a long way, and end before the hour at which they began.
    in_order = (falls.sum() == 1) & (last <= first) & (steps.groupby(rows["owner"]).min() <= -12)
    contrary = ~crosses & (first <= last[crosses].median()) & (last >= first[crosses].median())
    if 4 * ((crosses & ~in_order) | contrary).sum() > in_order.sum():
        return _after_longest_break(hours)
    later = hours.copy()
    later[rows.index] += 24 * ((falls.cumsum() > 0) & rows["owner"].map(in_order)).to_numpy()
    # A curve that lacks its evening, or whose rows are out of order, follows the others.
    followers = ~np.isin(owners, in_order.index[in_order])
    span = np.array([first[in_order].min(), last[in_order].max() + 24])
    return np.where(followers, within(span, hours), later)


def _after_longest_break(hours: Array) -> Array:
    """Rows in no order: the curves cross midnight if readings go on through it, and pause for long by day."""
    times = np.unique(hours[~np.isnan(hours)])
    gaps = np.diff(times)
    if gaps.max() < max(MIN_BREAK, 3 * (times[0] + 24 - times[-1])):
        return hours
    return hours + 24 * (hours <= times[gaps.argmax()])


def within(span: Array, hours: Array) -> Array:
    """Hours moved to the next day where that brings them nearer to a span of one night, such as 22 to 30."""
    start, end = span
    if not 24 <= end <= start + 24:
        return hours
    return hours + 24 * (hours < (start + end - 24) / 2)
