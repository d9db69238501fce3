"""Numbers as the report words them."""


def number(value: float, figures: int = 4) -> str:
    """Some significant figures, or a whole number with separators if that is longer."""
    return f"{value:,.0f}" if 10 ** (figures - 1) <= abs(value) < 1e12 else f"{value + 0.0:.{figures}g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def versus(error: float, other: float) -> str:
    """How one error stands to another, as in "12% below"."""
    if abs(error - other) <= 0.005 * other or max(error, other) == 0:
        return "about the same as"
    if error > 2 * other:
        return "more than twice"
    change = min(abs(error / other - 1), 0.99 if error < other else 1)
    return f"{'more than ' * (error < 0.01 * other)}{change:.0%} {'below' if error < other else 'above'}"
