"""Every setting but a method's own, which its `Options` own. docs/configuration.md is generated from both."""

import math
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator, model_validator

from common.errors import suggest
from common.sections import Auto, For, Mark, Section, Share

MAX_IMAGE_SIDE = 1024
SENTENCE_ENCODER = "sentence-transformers/all-MiniLM-L12-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
OTHER_DATA = ("test", "validation", "path")
"""What stands in place of a site's name for `data.test`, `data.validation` and `data.path`."""

Precision = Literal["auto", "fp32", "bf16"]
Decimal = Literal["auto", "point", "comma"]
DateOrder = Literal["auto", "day_first", "month_first"]

_TABLES, _CIFAR = ("table", "text"), ("cifar10", "cifar100")
_OWN_FILES = ("images", *_TABLES)
_RESNETS, _LIBRARIES = ("resnet18", "resnet34", "resnet50"), ("timm", "transformers")
_SiteMaps = dict[str, dict[str, str]]


def check_site_name(name: str) -> None:
    """A site's name is also the name of a folder, and part of a key."""
    if not re.fullmatch(r"\w[\w-]{0,63}", name) or name.casefold() in OTHER_DATA:
        raise ValueError(
            f'"{name}" cannot name a site. Use up to 64 letters, digits, - and _, and none of {", ".join(OTHER_DATA)}.'
        )


def rounds_in(share: float, planned_rounds: int) -> int:
    """Return the length of a stage. A share above 0 is at least one round."""
    return max(int(share > 0), round(share * planned_rounds))


class MethodSettings(Section, extra="allow"):
    name: str

    @property
    def options(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class DataSettings(Section):
    name: str
    path: Annotated[Path | None, For("arrays", *_OWN_FILES, "fashion_mnist", *_CIFAR, "clothing1m")] = None
    """One data set, to be split by `partition`. Its stored labels count as true."""
    classes: Annotated[list[str] | None, For("arrays", *_OWN_FILES), Mark.AT_SITES] = None
    """The ordered class names, in place of the data set's own."""
    given: Annotated[str | None, For("arrays", *_OWN_FILES, *_CIFAR)] = None
    """The array or column with real noisy labels. CIFAR-N has `worse`, `aggre`, `random1` to `3`, or `noisy_fine`."""
    human_labels: Annotated[Path | None, For(*_CIFAR)] = None
    """The folder of CIFAR-N's official files, if they are not beside the images."""
    rows: PositiveInt | None = None
    """Use only so many training rows, drawn by the seed."""
    sites: Annotated[dict[str, Path | None], For(*_OWN_FILES)] = {}
    """Each site's own data, in place of `data.path`. A coordinator who holds none of it gives names without paths."""
    test: Annotated[Path | None, For(*_OWN_FILES)] = None
    """Rows with labels that you trust, to score the model on."""
    validation: Annotated[Path | None, For(*_OWN_FILES)] = None
    """Rows with labels that you trust, which a method at the server may use."""
    corrections: dict[str, list[Path]] = {}
    """For each site, a [corrections file](review.md), a list of them or a folder."""
    holdout: Annotated[float, Field(ge=0, le=0.5), For(*_OWN_FILES), Mark.AT_SITES] = 0.1
    """The share of rows that each site holds out when there is no test set. With 0, the run has no scores."""
    label: Annotated[str | None, For(*_OWN_FILES), Mark.AT_SITES] = None
    """The label column."""
    id: Annotated[str | None, For(*_OWN_FILES), Mark.AT_SITES] = None
    """The id column."""
    group: Annotated[str | None, For("arrays", *_OWN_FILES, *_CIFAR), Mark.AT_SITES] = None
    """What ties rows together, such as a patient: the hold-out splits none. CIFAR-N has `worker1` to `3`, `worker`."""
    columns: Annotated[dict[str, Literal["number", "date", "text"] | list[str]], For(*_TABLES), Mark.AT_SITES] = {}
    """For each feature, `number`, `date`, `text` or the list of its categories."""
    decimal: Annotated[Decimal, For(*_TABLES), Mark.AT_SITES] = "auto"
    """The decimal mark, where a file leaves it open."""
    date_order: Annotated[DateOrder, For(*_TABLES), Mark.AT_SITES] = "auto"
    """Whether 01/02/2024 starts with the day or the month, where a file leaves it open."""
    encoding: Annotated[str | None, For(*_OWN_FILES), Mark.AT_SITES] = None
    """The encoding of text files, if it is not UTF-8, such as `cp1252`."""
    site_encodings: Annotated[dict[str, str], For(*_OWN_FILES)] = {}
    """For each site whose files differ from that, its own encoding."""
    image_size: Annotated[int | None, Field(ge=8, le=MAX_IMAGE_SIDE), For("images", clothing1m=224), Mark.AT_SITES] = (
        None
    )
    """The side at which images are stored."""
    pixel_range: Annotated[list[float] | Literal["per_image"] | None, For("images"), Mark.AT_SITES] = None
    """The values that mean black and white in [images of more than 8 bits](images.md#pixels), or `per_image`."""
    label_names: Annotated[_SiteMaps, For(*_OWN_FILES)] = {}
    """For each site, its own names of classes, and the shared ones that they stand for."""
    column_names: Annotated[_SiteMaps, For(*_OWN_FILES)] = {}
    """The same for columns."""
    validation_rows: Auto | NonNegativeInt = "auto"
    """Clean training rows that a scenario sets aside for the server: 100, or a tenth of a small set."""

    def at_site(self, site: str) -> Self:
        return self.model_copy(update={"encoding": self.site_encodings.get(site, self.encoding)})

    @field_validator("pixel_range", mode="before")
    @classmethod
    def _one_word_is_no_list(cls, value: Any) -> Any:
        return "per_image" if value == ["per_image"] else value

    @model_validator(mode="after")
    def _sites_are_named_alike(self) -> Self:
        for name in self.sites:
            check_site_name(name)
        if len({name.casefold() for name in self.sites}) < len(self.sites):
            raise ValueError("Two names in data.sites differ only in letter case. Rename one.")
        if self.sites and self.path:
            raise ValueError("data.path is one data set to split, and data.sites is data that is split. Give one.")
        made_up = () if self.sites else self.corrections  # a scenario checks the names of its own sites
        for key in ("corrections", "label_names", "column_names", "site_encodings"):
            others = made_up if key == "corrections" else OTHER_DATA
            for name in getattr(self, key).keys() - {*self.sites, *others}:
                hint = suggest(name, self.sites) if self.sites else "It needs data.sites."
                raise ValueError(f'data.{key}.{name}: there is no site "{name}". {hint}')
        if isinstance(ends := self.pixel_range, list) and (len(ends) != 2 or ends[0] >= ends[1]):
            raise ValueError("data.pixel_range must be [low, high], with low below high, or per_image.")
        features = {name.casefold() for name in self.columns}
        for key in ("label", "given"):
            if (name := getattr(self, key)) and name.casefold() in features:
                raise ValueError(f'"{name}" is data.{key}, so it cannot be a feature. Take it out of data.columns.')
        return self


class ModelSettings(Section):
    name: str
    backbone: Annotated[
        str | None, For(timm="resnet18.a1_in1k", transformers="facebook/dinov2-small", sentence=SENTENCE_ENCODER)
    ] = None
    """The backbone's name on the hub. For text, `multilingual` stands for [an encoder of 50 languages](text.md)."""
    pretrained: Annotated[bool, For(*_RESNETS, timm=True, transformers=True, sentence=True)] = False
    """Whether to start from pretrained weights."""
    path: Annotated[Path | None, For(*_RESNETS, *_LIBRARIES, "sentence")] = None
    """Those weights on disk, in place of a download: a file for timm, a folder for the others."""
    frozen: Annotated[bool, For(*_RESNETS, *_LIBRARIES, sentence=True)] = False
    """Whether each site computes the backbone's features once, and only the head is trained and sent."""
    head: Annotated[Literal["linear", "mlp", "splines"], For(*_LIBRARIES, "sentence")] = "linear"
    """The network on the backbone's features. `splines` is for text beside other columns."""
    input_size: Annotated[Auto | Annotated[int, Field(ge=16, le=MAX_IMAGE_SIDE)], For(*_LIBRARIES)] = "auto"
    """The side at which the backbone sees images, rounded to whole patches. `auto` is the one it was trained for."""
    max_tokens: Annotated[Auto | Annotated[int, Field(ge=8, le=8192)], For("sentence")] = "auto"
    """Where a text is cut. `auto` is the length that the encoder was trained for."""
    networks: Annotated[int, Field(ge=1, le=8), For()] = 1
    """How many such networks add up their logits. Only a method sets this."""

    @field_validator("backbone")
    @classmethod
    def _spelled_out(cls, name: str | None) -> str | None:
        return MULTILINGUAL_ENCODER if name == "multilingual" else name

    @property
    def is_linear(self) -> bool:
        return self.head != "mlp" if self.frozen else self.name in ("linear", "splines")


class NoiseSettings(Section):
    name: str
    rate: Annotated[
        Share | None,
        For("per_site", pair=0.4, symmetric=0.4, asymmetric=0.4, instance=0.4, open_set=0.4, attribute=0.05),
    ] = None
    """The share that is changed. For `per_site`, every noisy site's, in place of a draw."""
    path: Annotated[Path | None, For("matrix")] = None
    """A matrix file."""
    rho: Annotated[Share, For("per_site")] = 0.6
    """The chance that a site is noisy."""
    tau: Annotated[Share, For("per_site")] = 0.5
    """The lowest rate that a noisy site draws. The highest is 1."""
    rates: Annotated[list[Share] | None, For("per_site")] = None
    """The sites' rates in turn, in place of the draws."""
    pattern: Annotated[Literal["redraw", "symmetric", "pair"], For("per_site")] = "redraw"
    """`redraw` draws among all classes, and `pair` moves along a cycle of the site's own."""
    held_out_classes: Annotated[Auto | PositiveInt, For("open_set")] = "auto"
    """How many of the last classes leave the task and supply the irrelevant rows. `auto` is a fifth."""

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
    sites: Annotated[PositiveInt | None, For("iid", "classes", "dirichlet", "fedcorr", group=None)] = 10
    """How many sites there are. For `group`, none gives each group a site."""
    classes: Annotated[PositiveInt, For("classes")] = 5
    """How many classes each site holds."""
    alpha: Annotated[PositiveFloat, For("dirichlet", fedcorr=10.0)] = 0.5
    """The Dirichlet parameter: the smaller, the more the sites differ."""
    p: Annotated[float, Field(gt=0, le=1), For(fedcorr=0.7)] = 1.0
    """The chance that a site holds a class."""

    @model_validator(mode="after")
    def _sites_are_counted(self) -> Self:
        if self.sites is None and self.name != "group":
            raise ValueError(f"partition={self.name} needs a number of sites. Set partition.sites.")
        return self


class FederationSettings(Section):
    rounds: Annotated[PositiveInt, Mark.RESUMABLE] = 300
    """How many rounds to train. Raise it later, and a finished run goes on."""
    sites_per_round: PositiveInt = 10
    """How many sites train in each round. If there are fewer, all do."""
    evaluate_every: Annotated[PositiveInt, Mark.RESUMABLE] = 1
    """Score every so many rounds, and the last. The others have `null` accuracies."""
    min_replies: Annotated[Auto | PositiveInt, Mark.RESUMABLE] = "auto"
    """With fewer good replies, `train` ends and `server` repeats the round. `auto` is half, rounded up, but two at
    least, and enough to keep each under `max_site_share`."""
    join_timeout: Annotated[float, Field(ge=0), Mark.RESUMABLE] = 120.0
    """Seconds that a `server` with a quorum waits for the other sites before it starts."""
    round_timeout: Annotated[PositiveFloat | None, Mark.RESUMABLE] = None
    """Seconds to wait for a reply. A bundle has 3600."""
    finish_timeout: Annotated[PositiveFloat | None, Mark.RESUMABLE] = None
    """Seconds to wait until every site has the final model. A bundle has 600."""
    max_site_share: Annotated[float, Field(gt=0, le=1)] = 1.0
    """The most that one site may weigh in an average or a tally. Below 1, the server keeps a round's replies."""
    server_optimizer: Literal["auto", "plain", "stride", "averaging", "stride_and_averaging"] = "auto"
    """How the sites' mean becomes the next model. With `auto`, the method chooses."""
    train_alone: Annotated[Auto | bool, Mark.RESUMABLE] = "auto"
    """Whether each site also [trains alone](scores.md#a-sites-report). `auto`: on own data and in small rehearsals."""

    def round_size(self, sites: int) -> int:
        return min(self.sites_per_round, sites)

    def quorum(self, sites: int) -> int:
        if self.min_replies != "auto":
            return self.min_replies
        size = self.round_size(sites)
        return min(size, max(2, (size + 1) // 2, math.ceil(1 / self.max_site_share)))


class TrainSettings(Section):
    """The defaults are the published optimiser. Its 3 "local iterations" are read as epochs."""

    epochs: PositiveInt = 3
    """How many passes a site makes over its rows in each round."""
    batch_size: PositiveInt = 64
    """Rows in a step."""
    optimizer: Literal["sgd", "adam", "adamw"] = "sgd"
    """The sites' optimiser. It starts afresh in each round."""
    lr: PositiveFloat = 0.01
    """The learning rate."""
    schedule: Literal["constant", "cosine"] = "constant"
    """A cosine spans the rounds planned at the first start. Rounds that are added later get a cosine of their own."""
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    """The optimiser's momentum. For Adam, this is β1."""
    weight_decay: Annotated[float, Field(ge=0)] = 0.0
    """How strongly the weights are pulled towards 0. It is decoupled for `adamw`."""
    augment: Auto | bool = "auto"
    """Random shifts and flips of images. `auto`: for convolutional models."""
    init_from: Path | None = None
    """An earlier run, whose model this one starts from."""


class PrivacySettings(Section):
    secure_sums: bool = False
    """Whether the server [learns only totals](secure-sums.md). It takes 3 to 100 sites, all in every round."""
    epsilon: Annotated[float, Field(ge=0.01)] | None = None
    """[Differential privacy](differential-privacy.md) for the whole job. The smaller, the more private."""
    delta: Annotated[float, Field(ge=1e-10, le=0.01)] = 1e-5
    """The chance that this guarantee may fail. Keep it below one over the number of rows."""
    clip: Annotated[float, Field(ge=1e-4)] = 1.0
    """In DP-SGD, the longest that one row's gradient may be."""
    bounds: dict[str, list[float]] = {}
    """With `epsilon`, a number column's `[low, high]`, which count as public. Others cost part of ε."""

    @property
    def has_cohort(self) -> bool:
        """Whether the sites are fixed for the job, and the server is told no site's exact figures."""
        return self.secure_sums or self.epsilon is not None

    @model_validator(mode="after")
    def _bounds_are_ranges(self) -> Self:
        for name, ends in self.bounds.items():
            if len(ends) != 2 or ends[0] >= ends[1]:
                raise ValueError(f"privacy.bounds.{name} must be [low, high], with low below high.")
        return self


class PolicySettings(Section):
    min_rows: Auto | PositiveInt = "auto"
    """The site sends nothing that is computed over fewer rows. `auto` is 5 in a new bundle, and 1 in a rehearsal."""
    secure_sums: bool = False
    """Whether the site refuses a job without secure sums."""
    max_epsilon: PositiveFloat | None = None
    """The most ε that the site spends over all jobs. It then refuses a job without `privacy.epsilon`."""
    max_delta: PositiveFloat = 1e-5
    """With `max_epsilon`, the largest δ of one job."""
    own_noise: Auto | bool = "auto"
    """Whether the site adds all its noise, which secure sums let sites share. `auto`: if `max_epsilon` is set."""
    approve: bool = False
    """Whether a person at a real site must approve each job, after seeing what would leave."""

    @property
    def shares_noise(self) -> bool:
        """A cap must hold even against a server that has made the other sites up."""
        return self.max_epsilon is None if self.own_noise == "auto" else not self.own_noise


class RuntimeSettings(Section):
    name: str
    workers: Annotated[Auto | NonNegativeInt, For("local", "simulation")] = "auto"
    """Sites that train side by side; `auto` is one a core. With 0, `local` trains in the calling process."""
    address: Annotated[str | None, For("simulation")] = None
    """An existing Ray cluster."""
    gpus_per_site: Annotated[Auto | Share, For("simulation")] = "auto"
    """The share of a GPU that a site takes."""


class Settings(Section):
    method: MethodSettings
    data: DataSettings
    model: ModelSettings
    noise: NoiseSettings
    partition: PartitionSettings
    federation: FederationSettings
    train: TrainSettings
    privacy: PrivacySettings
    policy: Annotated[PolicySettings, Mark.RESUMABLE]
    runtime: Annotated[RuntimeSettings, Mark.RESUMABLE]
    seed: NonNegativeInt = 0
    """Decides the split, the wrong labels, the first weights and the sampled sites, alike for every method."""
    device: Annotated[str, Mark.RESUMABLE] = "auto"
    """`cpu`, `cuda`, one GPU such as `cuda:1`, or Apple's `mps`. `auto` takes the CUDA GPUs that work, if any."""
    precision: Precision = "auto"
    """`auto` takes [the fastest numbers](speed.md#precision) that the device has. `fp32` is repeatable."""
    threads: Annotated[Auto | PositiveInt, Mark.RESUMABLE] = "auto"
    """CPU threads for each site."""
    tracking: Annotated[Literal["tensorboard", "mlflow"] | None, Mark.RESUMABLE] = None
    """Also send each round's figures to [`tensorboard` or `mlflow`](watching.md)."""

    @field_validator("tracking", mode="before")
    @classmethod
    def _none_is_a_word_too(cls, value: Any) -> Any:
        return None if value == "none" else value

    @field_validator("device")
    @classmethod
    def _names_a_device(cls, device: str) -> str:
        kind, colon, index = device.partition(":")
        if device in ("auto", "cpu", "mps") or (kind == "cuda" and (not colon or index.isdecimal())):
            return device
        raise ValueError(f'device={device} is not valid. Use "auto", "cpu", "cuda", "mps" or one GPU, as in "cuda:1".')

    def as_dict(self) -> dict[str, Any]:
        """Return plain values, without the keys that the chosen groups do not take."""
        return self.model_dump(mode="json", exclude_unset=True)
