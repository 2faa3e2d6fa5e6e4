"""The types of a spec's values, each with the advice that a wrong value gets."""

import unicodedata
from datetime import date
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
)
from pydantic_core import PydanticCustomError


def with_advice(advice: str) -> WrapValidator:
    """One piece of advice in place of a complaint from each member of a union."""

    def validated(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise PydanticCustomError("advice", advice) from None

    return WrapValidator(validated)


def one_or_more(kind: Any) -> BeforeValidator:
    """Lets one value stand for a list of one."""
    return BeforeValidator(
        lambda v: v if isinstance(v, list) else [v], json_schema_input_type=kind | list[kind]
    )


def _folded(value: object) -> object:
    return unicodedata.normalize("NFKC", value).strip().lower() if isinstance(value, str) else value


# The format's own words may be written in any case, as "KL" is.
ANY_CASE = BeforeValidator(_folded)


def key(description: str, default: object = None) -> Any:
    """An optional key, with its description in the JSON Schema."""
    return Field(default, description=description)


Finite = Annotated[float, Field(allow_inf_nan=False)]
Positive = Annotated[Finite, Field(gt=0)]
Count = Annotated[int, Field(ge=0, le=10**9), with_advice("a number of rows, 0 or more")]
Exponent = Annotated[float, Field(ge=1)] | Literal["inf"]
CellList = Annotated[list[bool | int | Finite | str | date], Field(min_length=1)]
MatrixRows = Annotated[list[list[Finite]], with_advice("a matrix, as a list of rows of numbers")]
PerPoint = Annotated[
    float | str | list[float],
    with_advice("a number, a column or an expression in quotes, or a list of numbers"),
]
Bound = Annotated[PerPoint, BeforeValidator(lambda v: float(v) if v in ("inf", "-inf") else v)]
Labelled = dict[str, float | dict[str, float | dict[str, float]]]
PerFeature = Annotated[
    float | list[float] | Labelled,
    with_advice("a table such as { age = 47.0 }, a list or a number, without quotes"),
]
File = Annotated[str, Field(pattern=r"\.[A-Za-z]+$")]
Target = Annotated[
    float | list[float] | Labelled | File,
    with_advice("a table such as { age = 47.0 }, a list or a number, without quotes, or the name of a file"),
]
DivergenceName = Literal[
    "kl", "neg_entropy", "reverse_kl", "pearson", "neyman", "hellinger", "total_variation", "jensen_shannon",
    "alpha", "tsallis", "renyi", "sharma_mittal", "bounded_logit", "squared_euclidean", "mahalanobis",
    "itakura_saito", "beta", "fermi_dirac",
]  # fmt: skip
NormName = Literal["group", "mahalanobis", "top_k", "nuclear", "spectral"]
KernelName = Literal["linear", "polynomial", "rbf", "laplacian", "spline"]
