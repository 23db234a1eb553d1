"""The types and ranges of all settings. Their defaults, and which choice takes which key, are in conf/."""

import re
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

from common.errors import suggest

MAX_IMAGE_SIDE = 1024
OTHER_DATA = ("test", "validation", "path")
"""What stands in place of a site's name for `data.test`, `data.validation` and `data.path`."""

Auto = Literal["auto"]
Share = Annotated[float, Field(ge=0, le=1)]
Precision = Literal["auto", "fp32", "bf16"]


def check_site_name(name: str) -> None:
    """A site's name is also the name of a folder, and part of a key."""
    if not re.fullmatch(r"\w[\w-]{0,63}", name) or name.casefold() in OTHER_DATA:
        raise ValueError(
            f'"{name}" cannot name a site. Use up to 64 letters, digits, - and _, and none of {", ".join(OTHER_DATA)}.'
        )


def rounds_in(share: float, planned_rounds: int) -> int:
    """Return the length of a stage. A share above 0 is at least one round."""
    return max(int(share > 0), round(share * planned_rounds))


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
    """The array or column with real noisy labels, beside the true ones."""
    human_labels: Path | None = None
    """CIFAR-N's label file, or its folder."""
    rows: PositiveInt | None = None
    """Use only so many training rows, drawn by the seed."""
    sites: dict[str, Path | None] = {}
    """Data that is already split. A coordinator who holds none of it gives names without paths."""
    test: Path | None = None
    validation: Path | None = None
    corrections: dict[str, list[Path]] = {}
    holdout: Annotated[float, Field(gt=0, le=0.5)] = 0.1
    """The share of rows that is held out when there is no test set."""
    label: str | None = None
    id: str | None = None
    group: str | None = None
    """What ties rows together, such as a patient. Neither the hold-out nor `partition=group` splits a group."""
    columns: dict[str, Literal["number"] | list[str]] = {}
    decimal: Literal["auto", "point", "comma"] = "auto"
    image_size: Annotated[int, Field(ge=8, le=MAX_IMAGE_SIDE)] | None = None
    label_names: dict[str, dict[str, str]] = {}
    column_names: dict[str, dict[str, str]] = {}
    """With `label_names`: for each site, its own names and the shared ones that they stand for."""
    validation_rows: Auto | NonNegativeInt = "auto"
    """Clean training rows that a scenario sets aside for the server, alike for every method."""

    @model_validator(mode="after")
    def _sites_are_named_alike(self) -> Self:
        for name in self.sites:
            check_site_name(name)
        if len({name.casefold() for name in self.sites}) < len(self.sites):
            raise ValueError("Two names in data.sites differ only in letter case. Rename one.")
        if self.sites and self.path:
            raise ValueError("data.path is one data set to split, and data.sites is data that is split. Give one.")
        for key, others in (("corrections", []), ("label_names", OTHER_DATA), ("column_names", OTHER_DATA)):
            for name in getattr(self, key).keys() - {*self.sites, *others}:
                hint = suggest(name, self.sites) if self.sites else "It needs data.sites."
                raise ValueError(f'data.{key}.{name}: there is no site "{name}". {hint}')
        features = {name.casefold() for name in self.columns}
        for key in ("label", "given"):
            if (name := getattr(self, key)) and name.casefold() in features:
                raise ValueError(f'"{name}" is data.{key}, so it cannot be a feature. Take it out of data.columns.')
        return self


class ModelSettings(Section):
    name: str
    backbone: str | None = None
    pretrained: bool = False
    path: Path | None = None
    """Pretrained weights on disk, in place of a download."""
    frozen: bool = False
    """Whether each site computes the backbone's features once, and only the head is trained and sent."""
    head: Literal["linear", "mlp"] = "linear"
    input_size: Auto | Annotated[int, Field(ge=16, le=MAX_IMAGE_SIDE)] = "auto"
    networks: Annotated[int, Field(ge=1, le=8)] = 1
    """How many such networks add up their logits. The method sets this, and it is no key of a config."""

    @property
    def is_linear(self) -> bool:
        return self.head == "linear" if self.frozen else self.name in ("linear", "splines")


class NoiseSettings(Section):
    name: str
    rate: Share | None = None
    path: Path | None = None
    rho: Share = 0.0
    """For `per_site`, the chance that a site is noisy."""
    tau: Share = 0.0
    """The lowest rate that a noisy site draws."""
    rates: list[Share] | None = None
    """The sites' rates in turn, in place of the draws."""
    pattern: Literal["redraw", "symmetric", "pair"] = "redraw"
    held_out_classes: Auto | PositiveInt = "auto"
    """For `open_set`, how many of the last classes leave the task and supply the irrelevant rows."""

    @model_validator(mode="after")
    def _rate_makes_sense(self) -> Self:
        if self.rate is None and "rate" in self.model_fields_set and self.name != "per_site":
            raise ValueError(f"noise={self.name} needs a rate. Set noise.rate to a number from 0 to 1.")
        if self.name == "pair" and (self.rate or 0) >= 0.5:
            raise ValueError(
                f"noise.rate={self.rate:g} is too high for pair noise: from 0.5 on, a class cannot be told from "
                "its neighbour. Use a rate below 0.5."
            )
        return self


class PartitionSettings(Section):
    name: str
    sites: PositiveInt | None
    """None gives each group a site."""
    classes: PositiveInt = 1
    """How many classes each site holds, for `partition=classes`."""
    alpha: PositiveFloat = 1.0
    """The Dirichlet parameter: the smaller, the more the sites differ."""
    p: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The chance that a site holds a class, for `partition=fedcorr`."""

    @model_validator(mode="after")
    def _sites_are_counted(self) -> Self:
        if self.sites is None and self.name != "group":
            raise ValueError(f"partition={self.name} needs a number of sites. Set partition.sites.")
        return self


class FederationSettings(Section):
    rounds: PositiveInt
    sites_per_round: PositiveInt
    """All sites take part if there are fewer."""
    evaluate_every: PositiveInt
    """The last round is always scored."""
    min_replies: Auto | PositiveInt
    join_timeout: NonNegativeFloat
    """How long a deployment that has its quorum waits for the other sites before it starts."""
    round_timeout: PositiveFloat | None
    finish_timeout: PositiveFloat | None
    max_site_share: Annotated[float, Field(gt=0, le=1)]
    """The most that one site may weigh in a round's average."""
    server_optimizer: Literal["auto", "plain", "stride", "averaging", "stride_and_averaging"] = "auto"
    """How the sites' mean becomes the next model. With `auto`, the method chooses."""
    train_alone: Auto | bool = "auto"
    """Whether each site also trains a model on its own rows at the end, to report what it gained."""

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
    init_from: Path | None = None
    """An earlier run, whose model this one starts from."""


class RuntimeSettings(Section):
    name: str
    workers: Auto | NonNegativeInt = "auto"
    """Sites that train side by side. With 0, `local` trains them in the calling process."""
    address: str | None = None
    """An existing Ray cluster, for `simulation`."""
    gpus_per_site: Auto | Share = "auto"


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
