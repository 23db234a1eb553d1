"""The types and ranges of all settings. Their defaults, and which choice takes which key, are in conf/."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

Auto = Literal["auto"]
Share = Annotated[float, Field(ge=0, le=1)]
Precision = Literal["auto", "fp32", "bf16"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)


class MethodOptions(Section):
    """Base of the `method.*` keys that one strategy or trainer reads. The other side's keys are ignored."""

    model_config = ConfigDict(extra="ignore")


class MethodSettings(Section):
    model_config = ConfigDict(extra="allow")

    name: str

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class DataSettings(Section):
    name: str
    path: Path | None = None
    """One data set, to be split by `partition`. Its stored labels count as true."""
    classes: list[str] | None = None
    """The ordered class names, in place of the data set's own."""
    given: str | None = None
    """The array with real noisy labels, beside the true ones."""
    validation_rows: Auto | NonNegativeInt = "auto"
    """Clean training rows that a scenario sets aside for the server, alike for every method."""


class ModelSettings(Section):
    name: str


class NoiseSettings(Section):
    name: str
    rate: Share = 0.0
    path: Path | None = None

    @model_validator(mode="after")
    def _true_class_stays_in_the_majority(self) -> Self:
        if self.name == "pair" and self.rate >= 0.5:
            raise ValueError(
                f"noise.rate={self.rate:g} is too high for pair noise: from 0.5 on, a class cannot be told from "
                "its neighbour. Use a rate below 0.5."
            )
        return self


class PartitionSettings(Section):
    name: str
    sites: PositiveInt
    classes: PositiveInt = 1
    """How many classes each site holds, for `partition=classes`."""
    alpha: PositiveFloat = 1.0
    """The Dirichlet parameter: the smaller, the more the sites differ."""


class FederationSettings(Section):
    rounds: PositiveInt
    sites_per_round: PositiveInt
    """All sites take part if there are fewer."""
    min_replies: Auto | PositiveInt
    round_timeout: PositiveFloat | None
    finish_timeout: PositiveFloat | None
    max_site_share: Annotated[float, Field(gt=0, le=1)]
    """The most that one site may weigh in a round's average."""

    def round_size(self, sites: int) -> int:
        return min(self.sites_per_round, sites)

    def quorum(self, sites: int) -> int:
        return (self.round_size(sites) + 1) // 2 if self.min_replies == "auto" else self.min_replies


class TrainSettings(Section):
    epochs: PositiveInt
    batch_size: PositiveInt
    optimizer: Literal["sgd", "adam", "adamw"]
    lr: PositiveFloat
    schedule: Literal["constant", "cosine"]
    momentum: Annotated[float, Field(ge=0, lt=1)]
    weight_decay: NonNegativeFloat
    augment: Auto | bool


class RuntimeSettings(Section):
    name: str
    workers: Auto | NonNegativeInt = "auto"
    """Sites that train side by side. With 0, `local` trains them in the calling process."""


class Settings(Section):
    method: MethodSettings
    data: DataSettings
    model: ModelSettings
    noise: NoiseSettings
    partition: PartitionSettings
    federation: FederationSettings
    train: TrainSettings
    runtime: RuntimeSettings
    seed: NonNegativeInt
    device: str
    precision: Precision
    threads: Auto | PositiveInt
    """CPU threads for each site."""

    @field_validator("device")
    @classmethod
    def _names_a_device(cls, device: str) -> str:
        kind, colon, index = device.partition(":")
        if device in ("auto", "cpu") or (kind == "cuda" and (not colon or index.isdecimal())):
            return device
        raise ValueError(f'device={device} is not valid. Use "auto", "cpu", "cuda" or one GPU, such as "cuda:1".')

    def as_dict(self) -> dict[str, Any]:
        """Return plain values, without the keys that the chosen groups do not take."""
        return self.model_dump(mode="json", exclude_unset=True)
