"""How a model's files were read, so that new files can be read the same way."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from curvelearn.data.inputs import Column
from curvelearn.io.calendar import Calendar
from curvelearn.io.lags import History
from curvelearn.io.logs import Log
from curvelearn.io.settings import FileSettings
from curvelearn.io.variables import Role


@dataclass(frozen=True, eq=False)
class Recipe:
    """How a model's files were read. The command line saves it with the model, as `recipe_`.

    inputs, responses : the role of each variable of the files that the model uses
    calendar_inputs : for each calendar column that the model uses, its name there
    histories : with lags, the last periods of each response, so that the next one can be predicted
    """

    settings: FileSettings
    inputs: dict[str, Role]
    responses: dict[str, Role]
    calendar: Calendar | None = None
    calendar_inputs: dict[str, str] = field(default_factory=dict)
    histories: dict[str, History] = field(default_factory=dict)

    def with_settings(self, **changes: Any) -> Self:
        """The same recipe for files that are saved another way."""
        return replace(self, settings=self.settings.updated(**changes))

    def calendar_columns(self, log: Log) -> dict[str, Column]:
        columns = {name: part for parts in log.calendar.inputs(log.numbers).values() for name, part in parts.items()}
        return {name: columns[own] for own, name in self.calendar_inputs.items()}
