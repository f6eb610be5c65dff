"""The one description of a run, and its defaults."""

import difflib
import os
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from sweep.errors import SweepError

BUILTIN = "builtin"
BUILTIN_SURVEYS = ("ddf", "wfd")
RESERVED_BASELINES = ("perfect", "redrawn", "random")
MAX_REDSHIFT = 3.0
MAX_SAMPLE_SIZE = 2_000_000
MAX_TRIALS = 10_000_000


class Settings(BaseModel):
    """Immutable settings that refuse unknown keys, and explain a bad value in one line."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    def __init__(self, /, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            raise SweepError(_explain(error)) from None

    # Without this mark pydantic calls __init__ for nested tables too, and loses the path to a bad key.
    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, dict) else ():
            if key not in cls.model_fields:
                close = difflib.get_close_matches(str(key).lower(), cls.model_fields, n=1)
                hint = (
                    f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(cls.model_fields)}"
                )
                raise ValueError(f"unknown key {key!r}; {hint}")
        return values

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Self:
        """Read a TOML file. Paths in it are relative to the file."""
        try:
            values = tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
            return cls.model_validate(values, context={"folder": Path(path).parent})
        except OSError as error:
            raise SweepError(f"{path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise SweepError(f"{path}: not UTF-8 text; save the spec as UTF-8") from None
        except tomllib.TOMLDecodeError as error:
            raise SweepError(f"{path}: not valid TOML: {error}") from None
        except ValidationError as error:
            raise SweepError(f"{path}: {_explain(error)}") from None

    def replace(self, **changes: Any) -> Self:
        """A checked copy with some keys changed."""
        return type(self)(**{key: getattr(self, key) for key in self.model_fields_set} | changes)


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    where = ".".join(str(part) for part in first["loc"] if not isinstance(part, int))
    message = first["msg"].removeprefix("Value error, ")
    if first["type"] not in ("value_error", "missing"):
        message = f"{message[0].lower()}{message[1:]}, not {first['input']!r}"
    return f"{where}: {message}" if where else message


def _locate(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", "")) / path.expanduser()


def _source(value: Any, info: ValidationInfo) -> Any:
    if value is None or isinstance(value, bool) or hasattr(value, "columns"):
        return value
    if not isinstance(value, str | os.PathLike) or value == "":
        raise ValueError(f"expected a file name, not {value!r}")
    return BUILTIN if isinstance(value, str) and value.lower() == BUILTIN else _locate(Path(value), info)


def _fit_or_number(value: Any) -> Any:
    with suppress(TypeError, ValueError):
        if not isinstance(value, bool) and 0 <= float(value) <= 20:
            return float(value)
    if value != "fit":
        raise ValueError(f'expected "fit" or a number from 0 to 20, not {value!r}')
    return value


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError(f"expected [lower, upper], not {list(pair)}")
    return pair


def _distinct(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("the list is empty")
    if len(set(values)) < len(values):
        raise ValueError(f"a value is repeated in {list(values)}")
    return values


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


RelativePath = Annotated[Path, AfterValidator(_locate)]
#: A path, a DataFrame, "builtin", a boolean or None.
Source = Annotated[Any, PlainValidator(_source)]
FitOrFixed = Annotated[float | Literal["fit"], PlainValidator(_fit_or_number)]
Fraction = Annotated[float, Field(ge=0, le=1), BeforeValidator(_not_bool)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_not_bool)]
Ascending = AfterValidator(_ascending)
Distinct = AfterValidator(_distinct)
_W = Annotated[float, Field(ge=-20, le=20)]
_Z = Annotated[float, Field(ge=1e-4, le=MAX_REDSHIFT)]


class Analysis(Settings):
    """Priors, cuts and standardization. The defaults are those of Malz et al."""

    w_range: Annotated[tuple[_W, _W], Ascending] = (-11.0, 9.0)
    om_mean: Fraction = 0.3
    om_std: float = Field(default=0.01, ge=1e-6, le=100)
    z_range: Annotated[tuple[_Z, _Z], Ascending] = (0.001, 1.5)
    x1_max: float = Field(default=6.0, gt=0)
    c_max: float = Field(default=6.0, gt=0)
    alpha: FitOrFixed = "fit"
    beta: FitOrFixed = "fit"
    sigint: FitOrFixed = 0.10
    alpha_range: Annotated[tuple[float, float], Ascending] = (0.02, 0.30)
    beta_range: Annotated[tuple[float, float], Ascending] = (1.0, 6.0)
    outlier_sigma: float | None = Field(default=None, ge=2)

    @model_validator(mode="after")
    def _cut_spares_the_scatter(self) -> Self:
        if self.sigint == "fit" and (self.outlier_sigma or 3) < 3:
            raise ValueError(
                'with sigint = "fit", outlier_sigma must be at least 3, or each shrinks the other'
            )
        return self


class Cosmology(Settings):
    """A flat wCDM universe."""

    w: _W = -1.0
    om: Fraction = 0.3


class Survey(Settings):
    """A pool of fitted objects, and what goes with it. See docs/spec.md."""

    pool: Source = BUILTIN
    anchor: Source = None
    anchor_offset: float | None = None
    bias: Source = True
    true_cosmology: Cosmology | None = None
    field: str | None = None
    classes: str | dict[str, Any] | None = None
    population: dict[str, Annotated[float, Field(ge=0)]] | None = None
    submitted: dict[str, Annotated[int, Field(ge=0)]] | None = None
    classifiers: dict[str, dict[str, Fraction]] = {}

    @property
    def builtin(self) -> bool:
        """Whether the pool is one of the emulated ones."""
        return isinstance(self.pool, str)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.pool is None or isinstance(self.pool, bool):
            raise ValueError(f'pool must be a file or "{BUILTIN}"')
        if self.anchor is True or (self.anchor is None and not self.builtin):
            raise ValueError(
                f'your own pool needs an anchor: a file of low-redshift Ia, "{BUILTIN}" or false'
            )
        if self.bias is None or isinstance(self.bias, str):
            raise ValueError("bias must be a file of simulated Ia, true (the pool's own Ia) or false")
        if taken := set(self.classifiers) & set(RESERVED_BASELINES):
            raise ValueError(f"{taken.pop()!r} is a baseline's name; give the classifier another")
        return self


class Cluster(Settings):
    """Where blocks run. None of this changes a result. See docs/clusters.md."""

    workers: Count | None = None
    scheduler: str | None = None
    slurm: bool = False
    allocation: bool = False
    jobs: Annotated[Count, Field(le=10_000)] | None = None
    cores: Count | None = None
    memory: str | None = None
    walltime: str | None = None
    partition: str | None = None
    account: str | None = None
    interface: str | None = None
    scheduler_interface: str | None = None
    directives: tuple[str, ...] = ()

    @field_validator("*")
    @classmethod
    def _one_line(cls, value: Any) -> Any:
        for text in value if isinstance(value, tuple) else (value,):
            if isinstance(text, str) and not (text.strip() and text.isprintable()):
                raise ValueError(f"expected one line of text, not {text!r}")
        return value

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        chosen = [key for key in ("workers", "scheduler", "slurm", "allocation") if getattr(self, key)]
        if len(chosen) > 1:
            raise ValueError(f"{chosen[0]} and {chosen[1]} are different places to run; choose one")
        return self


class Spec(Settings):
    """A sweep over survey x contaminant x rate x sample size x trial.

    Give the keys of docs/spec.md as keyword arguments, or use ``Spec.read("spec.toml")``.
    """

    seed: Annotated[int, Field(ge=0), BeforeValidator(_not_bool)] = 0
    trials: Annotated[Count, Field(le=MAX_TRIALS)] = 100
    sample_sizes: Annotated[tuple[Annotated[Count, Field(le=MAX_SAMPLE_SIZE)], ...], Distinct] = (
        1500,
        3000,
        6000,
    )
    rates: Annotated[tuple[Fraction, ...], Distinct] = (0.01, 0.02, 0.05, 0.1, 0.25)
    contaminants: Annotated[tuple[str, ...], Distinct] | None = None
    paired: bool = True
    surveys: dict[str, Survey] = Field(default_factory=lambda: {name: Survey() for name in BUILTIN_SURVEYS})
    analysis: Analysis = Analysis()
    cluster: Cluster = Cluster()

    @field_validator("sample_sizes", "rates")
    @classmethod
    def _sorted(cls, values: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(values))

    @field_validator("surveys")
    @classmethod
    def _named(cls, surveys: dict[str, Survey]) -> dict[str, Survey]:
        _distinct(tuple(name.lower() for name in surveys))
        for name, survey in surveys.items():
            if survey.builtin and name.lower() not in BUILTIN_SURVEYS:
                raise ValueError(f"{name!r} needs a pool: only {' and '.join(BUILTIN_SURVEYS)} are built in")
        return {name.lower(): survey for name, survey in surveys.items()}
