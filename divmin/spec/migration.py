"""A spec of version 1, said in version 2 so that it keeps its answer."""

from typing import TypeVar

from divmin.spec import schema
from divmin.spec.evaluation import numbers
from divmin.spec.expressions import Expression
from divmin.spec.table import Table
from divmin.tables.columns import ColumnKind

Keys = TypeVar("Keys", bound=schema.Section)
TableKeys = TypeVar("TableKeys", bound=schema.TableSection)


def with_old_defaults(spec: schema.Spec) -> schema.Spec:
    """With the keys that say what version 1 took for granted."""
    return _changed(
        spec,
        support=_read_as_before(spec.support),
        objective=[_changed(each, rescale=bool(each.rescale)) for each in spec.objective],
        constraint=[_in_totals(_with_old_sample(each)) for each in spec.constraint],
        penalty=[_with_old_sample(each) for each in spec.penalty],
    )


def with_old_features(spec: schema.Spec, table: Table) -> schema.Spec:
    """With flags and dates as levels, and a summary as the constant that it is on this table."""
    categorical = list(spec.support.categorical)
    blocks: dict[str, list[schema.DistanceSection]] = {"constraint": [], "penalty": []}
    for kind in blocks:
        for section in getattr(spec, kind):
            features = []
            for name, text in section.named_features:
                expression = Expression.parse(text, table.grid)
                categorical += [each for each in expression.factors if _was_text(each, table)]
                features.append(
                    (name, f"({numbers(expression, table)[0]:.17g})" if expression.is_summary else text)
                )
            blocks[kind].append(_changed(section, features=dict(features)))
    return _changed(spec, support=_changed(spec.support, categorical=categorical), **blocks)


def _was_text(name: str, table: Table) -> bool:
    return table.column(name).kind in (ColumnKind.FLAG, ColumnKind.DATE)


def _read_as_before(source: TableKeys) -> TableKeys:
    """Version 1 found nothing from the file: the header came first, the point was decimal, and NA was text."""
    return _changed(
        source,
        decimal=source.decimal or ("," if source.thousands == "." else "."),
        skip=source.skip or 0,
        header_rows=source.header_rows or 1,
        missing_values=source.missing_values or [],
    )


def _with_old_sample(section: schema.AnyDistance) -> schema.AnyDistance:
    return section if section.sample is None else _changed(section, sample=_read_as_before(section.sample))


def _in_totals(section: schema.ConstraintSection) -> schema.ConstraintSection:
    return _changed(section, totals=True) if section.given("mean", "sample") else section


def _changed(section: Keys, **keys: object) -> Keys:
    return section.model_copy(update=keys)
