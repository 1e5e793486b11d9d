"""The model file: one zip of a card, weights and a compiled graph. Standard library only."""

import datetime
import json
import math
import shlex
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, get_args, get_origin

from ..jobs import ModelError, home
from .catalogue import RELEASED_FLOWSAT, TRAINERS, USERS

FORMAT = 1
SUFFIX, ONNX_SUFFIX = ".orthoscout", ".onnx"
CARD, WEIGHTS, GRAPH, GRAPH_WEIGHTS = "card.json", "weights.safetensors", "graph.xml", "graph.bin"
STARTERS = Path(__file__).parent / "starters"
MAX_CARD_BYTES = 2**24
MAX_MEMBER_BYTES = 2**32
MIN_WINDOW_PX, MAX_WINDOW_PX = 32, 4096


@dataclass(frozen=True)
class Band:
    """One input band. The network sees `low` as 0 and `high` as 1. All four numbers are in the imagery's units."""

    role: str
    low: float
    high: float
    mean: float
    deviation: float
    #: The model also works without it, and then sees it as 0.
    optional: bool = False


@dataclass(frozen=True)
class Level:
    """One pass over the imagery, `zoom` times coarser than the model's resolution.

    It answers for objects whose longer side, in its own pixels, is between `smallest` and `largest`.
    """

    zoom: int
    smallest: float
    largest: float


NO_LIMIT_PX = 1e6
#: The only level of a segmenter.
WHOLE = Level(1, 0, NO_LIMIT_PX)


@dataclass(frozen=True)
class Class:
    """A class, with its number of training objects and the range of their longer sides in model pixels.

    A segmenter's classes have only a name.
    """

    name: str
    count: int = 0
    smallest: float = 0.0
    largest: float = 0.0


FIRST_YEAR, YEARS = 1980, 120


@dataclass(frozen=True)
class Site:
    """What a generator is told of a picture. The defaults stand in where no imagery states a field."""

    longitude: float = 5.0
    latitude: float = 45.0
    #: Metres a pixel.
    resolution: float = 0.5
    #: The share of the picture.
    cloud: float = 0.0
    date: str = "2016-07-15"
    caption: str = ""

    def __post_init__(self) -> None:
        year = datetime.date.fromisoformat(self.date).year
        for name, value, low, high in (
            ("longitude", self.longitude, -180, 180),
            ("latitude", self.latitude, -90, 90),
            ("resolution", self.resolution, 1e-4, 1e5),
            ("share of cloud", self.cloud, 0, 1),
            ("year", year, FIRST_YEAR, FIRST_YEAR + YEARS),
        ):
            if not low <= value <= high:
                raise ValueError(f"the {name} must be between {low:g} and {high:g}, not {value:g}")


@dataclass(frozen=True)
class Shape:
    """The sizes of a generator's transformer, under diffusers' names."""

    num_layers: int
    num_attention_heads: int
    attention_head_dim: int
    num_cross_attention_heads: int
    cross_attention_head_dim: int
    caption_channels: int
    in_channels: int
    mlp_ratio: float

    def __post_init__(self) -> None:
        if not all(0 < value <= 4096 for value in vars(self).values()) or self.num_layers > 128:
            raise ValueError("a size of its transformer is out of range")

    @property
    def width(self) -> int:
        return self.num_attention_heads * self.attention_head_dim


@dataclass(frozen=True)
class Generating:
    shape: Shape
    max_tokens: int
    #: The metres a pixel that it can be asked for. The second also scales its metadata.
    finest: float
    coarsest: float
    #: Typical pictures of its training, the commonest kind first, with places rounded to a tenth of a degree.
    sites: tuple[Site, ...]
    has_metadata: bool = True
    #: Whether it takes metadata and time as the released weights do.
    published: bool = False

    def __post_init__(self) -> None:
        if not (self.sites and 0 < self.finest <= self.coarsest and 0 < self.max_tokens <= 512):
            raise ValueError("a value in its card is out of range")


@dataclass(frozen=True, kw_only=True)
class Card:
    task: str
    architecture: str
    backbone: str = ""
    classes: tuple[Class, ...]
    bands: tuple[Band, ...]
    eight_bit: bool
    #: Metres a model pixel. None when the training imagery had no known pixel size.
    resolution: float | None
    #: Pixels of the training imagery in a model pixel.
    shrink: float
    levels: tuple[Level, ...]
    threshold: float
    #: For a model that sees several dates at once, those of its training in order, with "" where unknown.
    dates: tuple[str, ...] = ()
    #: How many kinds of background a segmenter tells apart, in outputs that follow those of its classes.
    backgrounds: int = 0
    #: Whether a segmenter has a last output for the outlines of objects.
    outlines: bool = False
    #: Whether a detector gives points. It finds each as a box of the size that its classes state.
    points: bool = False
    #: Whether a detector's boxes are turned to fit their objects.
    oriented: bool = False
    #: The rows and columns of its input, where those are fixed. Otherwise they are any multiples of `stride`.
    window: tuple[int, ...] = ()
    stride: int = 16
    #: For an imported detector: the IoU above which its own tools take two boxes of a class for one.
    overlap: float | None = None
    generator: Generating | None = None
    #: For a model that is only safe on some imagery: west, south, east and north in degrees, and first and last MM-DD.
    place: tuple[float, ...] = ()
    season: tuple[str, ...] = ()
    #: What the library calls it, and where, when and on what it was trained.
    title: str = ""
    description: str = ""
    scores: dict[str, float] = field(default_factory=dict)
    int8: bool = False
    created: str = ""
    credit: str = ""
    licence: str = ""

    def __post_init__(self) -> None:
        positive = [self.shrink, *(level.zoom for level in self.levels), *(b.high - b.low for b in self.bands)]
        if self.resolution is not None:
            positive.append(self.resolution)
        fitting = self.generator and self.window if self.task == "generate" else self.classes
        whole = fitting and self.bands and self.levels and len(self.place) in {0, 4} and self.backgrounds >= 0
        whole = whole and len(self.window) in {0, 2} and self.stride in {16, 32, 64}
        whole = whole and all(MIN_WINDOW_PX <= side <= MAX_WINDOW_PX for side in self.window)
        if not (whole and min(positive) > 0 and 0 <= self.threshold <= 1):
            raise ValueError("a value in its card is out of range")

    @property
    def generating(self) -> Generating:
        if self.generator is None:
            raise ModelError(f"This is a model for {USERS.get(self.task, self.task)}, and generates nothing.")
        return self.generator

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.classes)

    @property
    def roles(self) -> tuple[str, ...]:
        return tuple(band.role for band in self.bands)

    @property
    def optional_roles(self) -> tuple[str, ...]:
        return tuple(band.role for band in self.bands if band.optional)

    @property
    def channels(self) -> int:
        return len(self.bands) * max(len(self.dates), 1)


def library() -> Path:
    return home() / "models"


def picture(card: Card) -> Path:
    """Where the library keeps a model's picture. It shows the user's imagery, so it doesn't travel in the file."""
    return home() / "pictures" / f"{zlib.crc32(dumps(card).encode()):08x}.jpg"


def locate(model: str) -> str:
    """The file for a MODEL: a path, or the name of one of the user's models or of a starter model."""
    own = (library() / f"{model}{suffix}" for suffix in (SUFFIX, ONNX_SUFFIX))
    places = Path(model), *own, STARTERS / f"{model}{SUFFIX}"
    return next(
        (str(place.absolute()) for place in places if place.is_file() or (place / RELEASED_FLOWSAT.filename).is_file()),
        model,
    )


def is_onnx(path: str | Path) -> bool:
    return Path(path).suffix.lower() == ONNX_SUFFIX


def write(path: Path, card: Card, members: Mapping[str, bytes]) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(CARD, dumps(card))
        for name, content in members.items():
            archive.writestr(name, content)


def read(path: str | Path, task: str | None = None) -> Card:
    name = Path(path).name
    if Path(path).suffix.lower() in {".pt", ".pth", ".pkl", ".ckpt"}:
        raise ModelError(
            f"{name} is a Python pickle, which can run code when opened, so it is never loaded. If it is an "
            f"Ultralytics model that you trust, run `yolo export model={shlex.quote(name)} format=onnx` "
            "and choose the ONNX file."
        )
    if is_onnx(path):
        raise ModelError(f"{name} is an ONNX file, which can only predict. Choose an {SUFFIX} file.")
    card = loads(member(path, CARD, MAX_CARD_BYTES), path)
    check_task(card.task, task, path)
    return card


def dumps(card: Card) -> str:
    return json.dumps({"format": FORMAT, **asdict(card)}, indent=1, ensure_ascii=False)


def loads(text: str | bytes, path: str | Path) -> Card:
    try:
        values = json.loads(text)
        if values["format"] > FORMAT:
            raise ModelError(
                f"{Path(path).name} was saved by a newer Orthoscout (format {values['format']}; "
                f"this one reads {FORMAT}). Update the plugin."
            )
        return _typed(Card, values)
    except (ValueError, TypeError, KeyError, RecursionError, OverflowError) as error:
        raise damaged(path, f"its card can't be read: {error}") from error


def check_task(own: str, wanted: str | None, path: str | Path) -> None:
    if wanted and own != wanted:
        raise ModelError(
            f"{Path(path).name} is a model for {USERS.get(own, own)}. Choose one made by {TRAINERS[wanted]}."
        )


def member(path: str | Path, name: str, limit: int = MAX_MEMBER_BYTES) -> bytes:
    try:
        with zipfile.ZipFile(path) as archive:
            if archive.getinfo(name).file_size > limit:
                raise ModelError(f"{name} in {Path(path).name} is over the limit of {limit >> 20} MB.")
            return archive.read(name)
    except FileNotFoundError as error:
        raise ModelError(f"There is no model {path}. Choose a model file, or a name in the library.") from error
    except KeyError as error:
        raise damaged(path, f"it holds no {name}") from error
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        raise damaged(path, str(error)) from error


def damaged(path: str | Path, reason: str) -> ModelError:
    return ModelError(
        f"{Path(path).name} is damaged or is not an Orthoscout model ({reason}). Copy it again, or train a new one."
    )


def _typed(kind: Any, value: Any) -> Any:
    """`value` from JSON as the declared type `kind`, since a card may come from anyone."""
    if is_dataclass(kind) and isinstance(kind, type):
        return kind(**{item.name: _typed(item.type, value[item.name]) for item in fields(kind) if item.name in value})
    if isinstance(kind, UnionType):
        return None if value is None else _typed(get_args(kind)[0], value)
    if get_origin(kind) is tuple:
        return tuple(_typed(get_args(kind)[0], item) for item in value)
    if get_origin(kind) is dict:
        return {key: _typed(get_args(kind)[1], item) for key, item in dict(value).items()}
    if kind is float and isinstance(value, int | float) and math.isfinite(value):
        return float(value)
    if kind is not float and isinstance(value, kind):
        return value
    raise TypeError(f"{value!r:.40} is not a {kind.__name__}")
