"""The spec format: every key, its type and its meaning. The published JSON Schema is made from these."""

import json
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from divmin.spec.fields import (
    ANY_CASE,
    Bound,
    CellList,
    Count,
    DivergenceName,
    Exponent,
    Finite,
    KernelName,
    MatrixRows,
    NormName,
    PerFeature,
    PerPoint,
    Positive,
    Target,
    key,
    one_or_more,
    with_advice,
)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    def given(self, *keys: str) -> list[str]:
        """Those of the keys that the file sets."""
        return [each for each in keys if each in self.model_fields_set]

    def exactly_one(self, *keys: str) -> None:
        if len(given := self.given(*keys)) != 1:
            found = f"Both {given[0]} and {given[1]} are given" if given else "A key is missing"
            raise ValueError(f"{found}. Give one of {', '.join(keys)}.")


class TableSection(Section):
    """A table, and how to read it."""

    data: str | None = key("A CSV, Excel, Parquet or Stata file, relative to the spec.")
    values: Annotated[CellList | dict[str, CellList], with_advice("a list, or a table of lists")] | None = key(
        "In place of data: one column, named t, or a table of named columns."
    )
    where: str | None = key("A condition. Only the rows that meet it are used.")
    sheet: Annotated[str | int, with_advice("a name, or a number counted from 1")] | None = key(
        "The sheet of a workbook, where several have the columns in use."
    )
    encoding: str | None = key("The code page of a text file that is not Unicode, such as cp1252.")
    delimiter: Annotated[str, Field(pattern=r"^[\t !#-~]$"), with_advice("one character")] | None = key(
        "The character between cells. A comma, semicolon, tab or bar is found without it."
    )
    decimal: Literal[".", ","] | None = key("The decimal mark, where the cells do not show it.")
    thousands: Literal[",", ".", " ", "'"] | None = key("The mark between groups of three digits.")
    date_format: str | None = key("How dates are written, where the cells do not show it: %d/%m/%Y.")
    skip: Count | None = key("The number of lines above the header, where it is not found.")
    header_rows: Annotated[Count, Field(ge=1)] | None = key("The rows of the header. The first has the names.")
    skip_footer: Count | None = key("The number of rows to leave out at the end, such as totals.")
    missing: Annotated[Literal["error", "drop"], ANY_CASE] = key(
        "What to do with a row that lacks a value in use.", "error"
    )
    missing_values: Annotated[list[str], one_or_more(str)] | None = key(
        "Cells that count as empty, in place of NA and the like among numbers."
    )

    @model_validator(mode="after")
    def _is_one_table(self) -> Self:
        self.exactly_one("data", "values")
        of_files = "sheet", "encoding", "delimiter", "decimal", "thousands", "skip", "header_rows"
        if self.data is None and (idle := self.given(*of_files)):
            raise ValueError(f"{idle[0]} applies to a file, not to values. Remove it.")
        if self.thousands and self.thousands == self.decimal:
            raise ValueError(f"thousands and decimal are both {self.decimal!r}. Change one.")
        return self


class SupportSection(TableSection):
    """The points, one for each row, and the weights that they may carry."""

    categorical: Annotated[list[str], one_or_more(str)] = key(
        "Columns whose cells are levels, not numbers.", []
    )
    label: Annotated[list[str], one_or_more(str)] = key("The columns that name the rows in results.", [])
    mass: Annotated[
        Annotated[float, Field(ge=1e-100, le=1e100)] | Literal["free"],
        ANY_CASE,
        with_advice('a positive number, or "free"'),
    ] = key("The total of the weights.", 1)
    lower: Bound = key("The least weight of each point. -inf allows negative weights.", 0)
    upper: Bound | None = key("The greatest weight of each point.")


class SampleSection(TableSection):
    """A table whose feature means, times the mass, are the target."""

    weights: PerPoint | None = key("A weight for each row of the sample.")


class DivergenceSection(Section):
    """What objectives and balls share: a divergence of the weights from a prior."""

    divergence: Annotated[DivergenceName, ANY_CASE] = key("The divergence, by its name in divmin.", "kl")
    prior: PerPoint | None = key("The prior q. Uniform if absent.")
    rescale: bool | None = key(
        "true scales the prior to the mass. false takes it, and the bounds, as they stand, however far from it."
    )
    weights: PerPoint | None = key("A positive factor for each point's term.")
    order: Finite | None = key("For alpha, tsallis, renyi, sharma_mittal and beta.")
    degree: Finite | None = key("For sharma_mittal.")
    lower: Finite | None = key("For bounded_logit: the least ratio p/q.")
    upper: Finite | None = key("For bounded_logit: the greatest ratio p/q.")
    W: MatrixRows | None = key("For mahalanobis: a positive definite matrix.")
    factor: Positive = key("Multiplies the divergence.", 1)


class ObjectiveSection(DivergenceSection):
    """A divergence from a prior, a linear term, or both. Several are summed."""

    replicates: Annotated[list[str], one_or_more(str)] = key("Further priors, each solved for as well.", [])
    linear: PerPoint | None = key("A cost c for each point, which adds the sum of c times p.")
    maximize: PerPoint | None = key(
        "A gain g for each point. The sum of g times p is maximised, less the divergence if one is named."
    )
    minimize: PerPoint | None = key("A cost c for each point. The sum of c times p alone is minimised.")

    @property
    def has_divergence(self) -> bool:
        return bool(self.given("divergence")) or not self.given("maximize", "minimize")

    @model_validator(mode="after")
    def _has_one_linear_term(self) -> Self:
        if len(terms := self.given("linear", "maximize", "minimize")) > 1:
            raise ValueError(f"Both {terms[0]} and {terms[1]} are given. Remove one.")
        if self.minimize is not None and self.has_divergence:
            raise ValueError("minimize stands alone. To add a cost to a divergence, write linear.")
        if not self.has_divergence and self.replicates:
            raise ValueError(
                f"replicates replace the prior of a divergence, and {terms[0]} has none. "
                "For a ball, solve the spec once with each as its prior."
            )
        if not self.has_divergence and (idle := sorted(self.model_fields_set - {*terms})):
            raise ValueError(
                f"{idle[0]} belongs to a divergence, and {terms[0]} has none. Move it to [[ball]], "
                "which bounds a divergence."
            )
        return self


class BallSection(DivergenceSection):
    """The divergence from a prior is at most rho."""

    name: Annotated[str, Field(min_length=1)] | None = key("Its name in results.")
    rho: Finite = Field(description="The bound on the divergence.")


class DistanceSection(Section):
    """What constraints and penalties share: features, their target, and a norm of the difference."""

    name: Annotated[str, Field(min_length=1)] | None = key("Its name in results.")
    features: (
        Annotated[
            str | Annotated[list[str], Field(min_length=1)] | Annotated[dict[str, str], Field(min_length=1)],
            with_advice(
                'a list of columns or expressions such as ["age", "age ** 2"], or a table that names them'
            ),
        ]
        | None
    ) = key("Columns or expressions. A categorical column gives an indicator for each level.")
    target: Target | None = key("The total that each feature should have; with mass 1, its mean.")
    mean: Target | None = key("In place of target: means, or shares of levels.")
    reading: dict[str, Any] | None = key("Beside a file of margins: the keys that say how to read it.")
    sample: (
        Annotated[
            SampleSection,
            BeforeValidator(
                lambda v: {"data": v} if isinstance(v, str) else v, json_schema_input_type=str | SampleSection
            ),
        ]
        | None
    ) = key("In place of target: a file, or a table with the keys that say how to read one.")
    norm: Annotated[
        Exponent | NormName,
        ANY_CASE,
        with_advice('a number ≥ 1, "inf", "group", "mahalanobis", "top_k", "nuclear" or "spectral"'),
    ] = key("The norm of the difference from the target.", 2)
    weights: (
        Annotated[PerFeature | Literal["1/sd"], ANY_CASE, with_advice('a number for each feature, or "1/sd"')]
        | None
    ) = key("A positive factor for each feature inside the norm. 1/sd measures in standard deviations.")
    groups: (
        Annotated[list[list[str]], Field(min_length=1), with_advice("a list of lists of features")] | None
    ) = key("For the group norm: the features of each group.")
    inner: Annotated[Exponent, ANY_CASE, with_advice('a number ≥ 1, or "inf"')] = key(
        "For the group norm: within groups.", 2
    )
    outer: Annotated[Exponent, ANY_CASE, with_advice('a number ≥ 1, or "inf"')] = key(
        "For the group norm: across groups.", 1
    )
    W: MatrixRows | None = key("For the mahalanobis norm: a positive semidefinite matrix.")
    k: int | None = key("For the top_k norm: how many of the largest entries are summed.")
    shape: Annotated[list[int], Field(min_length=2, max_length=2), with_advice("[rows, columns]")] | None = key(
        "For the nuclear and spectral norms: the matrix that the features fill, row by row."
    )
    kernel: Annotated[KernelName | None, ANY_CASE] = key(
        "In place of norm: the RKHS distance (MMD) to the sample."
    )
    gamma: Positive | None = key("For the rbf, laplacian and polynomial kernels.")
    degree: int | None = key("For the polynomial kernel.")
    coef0: Finite | None = key("For the polynomial kernel.")

    @property
    def named_features(self) -> list[tuple[str, str]]:
        """The name and the expression of each feature."""
        given = [self.features] if isinstance(self.features, str) else self.features or []
        return list(given.items() if isinstance(given, dict) else zip(given, given, strict=True))

    @model_validator(mode="after")
    def _has_features(self) -> Self:
        if self.reading is not None:
            if not isinstance(self.target or self.mean, str):
                raise ValueError(
                    "reading applies to a file of margins. Name one in target or mean, or remove it."
                )
            try:
                TableSection.model_validate(self.reading | {"data": ""})
            except ValidationError as failure:
                error = failure.errors()[0]
                raise ValueError(
                    f"reading: {': '.join([*map(str, error['loc'][:1]), error['msg']])}."
                ) from None
        if self.features is None and not isinstance(self.target or self.mean, str):
            raise ValueError("""The key 'features' is missing. Add features = ["age", …].""")
        return self

    @model_validator(mode="after")
    def _kernel_has_a_sample(self) -> Self:
        if self.kernel and self.sample is None:
            raise ValueError("A kernel measures the distance to a sample. Give sample.")
        if self.kernel and self.given("norm"):
            raise ValueError("Both kernel and norm are given. Remove one.")
        return self


AnyDistance = TypeVar("AnyDistance", bound=DistanceSection)


class ConstraintSection(DistanceSection):
    """The features lie within eps of a target, or between lower and upper."""

    eps: PerFeature = key("The radius, or one for each feature, in the units of the target beside it.", 0)
    totals: bool = key("Beside mean or sample: eps and the results are in totals, and not in means.", False)
    lower: PerFeature | None = key("In place of target, norm and eps: least totals, for any of the features.")
    upper: PerFeature | None = key(
        "In place of target, norm and eps: greatest totals, for any of the features."
    )
    mean_lower: PerFeature | None = key("As lower, for means and shares.")
    mean_upper: PerFeature | None = key("As upper, for means and shares.")

    @model_validator(mode="after")
    def _is_a_ball_or_an_interval(self) -> Self:
        if not (ends := self.given("lower", "upper") or self.given("mean_lower", "mean_upper")):
            if not self.given("target", "mean", "sample"):
                raise ValueError("The features have no target. Give target, mean, sample, or lower and upper.")
            self.exactly_one("target", "mean", "sample")
        elif idle := sorted(self.model_fields_set - {"name", "features", *ends}):
            raise ValueError(f"{ends[0]} does not go with {idle[0]}. Remove one, or write two constraints.")
        return self


class PenaltySection(DistanceSection):
    """Adds factor × ‖features − target‖ ** power to the objective."""

    factor: Positive = key("The weight λ of the penalty.", 1)
    power: Annotated[Finite, Field(ge=1)] = key("The exponent of the norm.", 1)

    @model_validator(mode="after")
    def _has_a_target(self) -> Self:
        self.exactly_one("target", "mean", "sample")
        return self


class Spec(Section):
    """A divergence minimisation for divmin."""

    version: Annotated[int, Field(ge=1, le=2), with_advice("1 or 2, the versions that this divmin reads")] = (
        key("The version of the format. A file of version 1 keeps its meaning.", 2)
    )
    title: str | None = key("The heading of the report.")
    support: SupportSection
    objective: Annotated[list[ObjectiveSection], Field(min_length=1), one_or_more(ObjectiveSection)] = Field(
        default_factory=lambda: [ObjectiveSection()], description="KL from the uniform prior if absent."
    )
    constraint: Annotated[list[ConstraintSection], one_or_more(ConstraintSection)] = key("The constraints.", [])
    ball: Annotated[list[BallSection], one_or_more(BallSection)] = key("The bounds on divergences.", [])
    penalty: Annotated[list[PenaltySection], one_or_more(PenaltySection)] = key("The penalties.", [])

    @model_validator(mode="after")
    def _has_one_prior_to_replicate(self) -> Self:
        if any(each.replicates for each in self.objective[1:]):
            raise ValueError("Only the first objective can have replicates. Put it first.")
        first, others = self.objective[0], [*self.objective[1:], *self.ball]
        is_shared = isinstance(first.prior, str) and any(each.prior == first.prior for each in others)
        if is_shared and first.replicates:
            raise ValueError(
                f"replicates replace the prior {first.prior!r} in the first objective only, but a ball or "
                f'another objective has it too. To keep it fixed there, write prior = "1 * {first.prior}". '
                "To replace it there as well, solve the spec once with each replicate as the prior."
            )
        if any(each.maximize is not None for each in self.objective[1:]):
            raise ValueError("Only the first objective can have maximize. The others are subtracted from it.")
        return self


def json_schema() -> str:
    schema = {"$schema": "https://json-schema.org/draft/2020-12/schema"} | _for_toml(Spec.model_json_schema())
    return json.dumps(schema, indent=2, ensure_ascii=False)


def _for_toml(node: Any) -> Any:
    """The schema without null, which TOML does not have, and without titles that only repeat the keys."""
    if isinstance(node, list):
        return [_for_toml(each) for each in node if each != {"type": "null"}]
    if not isinstance(node, dict):
        return node
    kept = {
        k: _for_toml(v) for k, v in node.items() if v is not None and not (k == "title" and isinstance(v, str))
    }
    return kept.pop("anyOf")[0] | kept if len(kept.get("anyOf", ())) == 1 else kept
