"""`curvelearn score`."""

from functools import partial
from typing import TYPE_CHECKING, Any

from curvelearn.cli import options
from curvelearn.cli.console import say, say_table
from curvelearn.cli.predict import apply_saved

if TYPE_CHECKING:
    from curvelearn.io.cases import Cases


@options.reads_files(options.FORMAT)
def score(
    model_file: options.ModelFile,
    files: options.Files,
    band: options.Band = None,
    simultaneous: options.Simultaneous = False,
    outliers: options.Outliers = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Score a saved model against new actuals."""
    options.check_band(band, simultaneous)
    work = partial(say_scores, level=band, simultaneous=simultaneous)
    apply_saved(work, model_file, band is not None, outliers, files, reading, response=True)


def say_scores(model: Any, cases: "Cases", level: float | None, simultaneous: bool = False) -> None:
    from curvelearn.evaluation.new_files import scores

    for name, result in scores(model, cases, level, simultaneous).items():
        left_out = f", and {result.n_bad:,} left out as bad readings" * bool(result.n_bad)
        say(f"{name}: {result.n_curves:,} curves, {result.n_points:,} observed points{left_out}")
        rows = [
            ("RMSE", f"{result.rmse:.5g}"),
            ("RMSE of the mean curve", f"{result.mean_curve_rmse:.5g}"),
            ("Mean absolute error", f"{result.mean_absolute_error:.5g}"),
            ("R2", f"{result.r_squared:.3f}"),
        ]
        if level is not None:
            held = "Curves" if simultaneous else "Points"
            rows.append((f"{held} in the {100 * level:g}% band", f"{result.coverage:.1%}"))
        say_table(rows, numbers=True)
