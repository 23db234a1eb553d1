"""What a user says, or a saved model remembers, of how files are to be read."""

from typing import Self

from common.sections import Section
from common.settings import DataSettings, DateOrder, Decimal


class Reading(Section):
    """The fields are named as the `data` keys are. What is left open is guessed."""

    label: str | None = None
    id: str | None = None
    group: str | None = None
    encoding: str | None = None
    decimal: Decimal = "auto"
    date_order: DateOrder = "auto"

    @classmethod
    def of(cls, data: DataSettings) -> Self:
        return cls(**data.model_dump(include=set(cls.model_fields)))
