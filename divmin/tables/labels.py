"""The one rule for labels: numbers that are given by name are matched with features by name, or refused."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Container, Iterator, Mapping, Sequence
from difflib import get_close_matches
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from divmin.errors import ModelError, did_you_mean, listing
from divmin.expressions import Array
from divmin.tables.aliases import ByLabel, Label
from divmin.tables.frames import as_pandas

# A number, a flag or a date, in its canonical spelling.
_CODE = re.compile(r"[-+]?\d+(\.\d+)?|true|false|\d+[-/.]\d+[-/.]\d+.*")


class LevelLabel(str):
    """``feature=level``, the name of one level's indicator."""

    feature: str
    level: str

    def __new__(cls, feature: Label, level: str) -> LevelLabel:
        label = super().__new__(cls, f"{feature}={level}")
        label.feature, label.level = str(feature), level
        return label

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.feature, self.level


def tidied(text: str) -> str:
    """The text without padding, with accents composed."""
    return unicodedata.normalize("NFC", text.strip())


def canonical(label: Label) -> str:
    """The label without what depends on how it was stored: spaces, a code's .0, midnight, the case of TRUE."""
    text = re.sub(r"[ T]00:00:00\b|\s|(?<=\d)\.0+\b", "", tidied(str(label)))
    return re.sub(r"(?i)(?<![^=:])(true|false)(?![^:])", lambda flag: flag[0].lower(), text)


def lookup(names: Sequence[Label], known: Sequence[Label]) -> Array:
    """Where each name is among the known ones, or −1. An exact match comes before a ``canonical`` one."""
    exact = {name: j for j, name in enumerate(known)}
    found = np.array([exact.get(name, -1) for name in names], int)
    if (found < 0).any():
        alike: dict[str, int] = {}
        for j, text in enumerate(map(canonical, known)):
            alike[text] = -1 if text in alike else j
        found[found < 0] = [alike.get(canonical(names[k]), -1) for k in np.flatnonzero(found < 0).tolist()]
    return found


def has_labels(given: object) -> bool:
    return isinstance(given, Mapping | pd.Series)


def as_margins(given: Any, names: Sequence[Label]) -> tuple[Any, dict[Label, tuple[Label, ...]]]:
    """A target for the named columns, nested by feature, and the margins whose levels it names.

    It may come from ``groupby`` or ``crosstab``, or be a dict of such. Each margin is listed with the columns
    that it crosses: a Series indexed by a and b gives ``{"a * b": ("a", "b")}``.
    """
    given = _as_series(given, names)
    if not has_labels(given):
        return given, {}
    keys = list(given.keys())
    if isinstance(given, pd.Series) and all(name in names for name in given.index.names):
        given = {tuple(given.index.names): given}  # From groupby: the index says which columns it crosses.
    elif all(isinstance(key, tuple) and not _are_columns(key, names) for key in keys):
        if all(key[0] in names for key in keys):
            given = _nested_by_first(given)  # The keys are (column, level).
        elif len(names) == 1:
            return given, {}
        else:
            given = {tuple(names): given}  # The keys hold a level of each column.
    elif len(names) == 1 and all(key not in names and _CODE.fullmatch(canonical(key)) for key in keys):
        given = {names[0]: given}  # The keys are codes, so the one column holds levels.
    return _with_margins(given, names)


def _nested_by_first(given: ByLabel) -> dict[Label, dict[Label, object]]:
    """{(a, b): 1} as {a: {(b,): 1}}."""
    nested: dict[Label, dict[Label, object]] = {}
    for (name, *level), value in given.items():
        nested.setdefault(name, {})[tuple(level)] = value
    return nested


def _are_columns(key: Label, names: Sequence[Label]) -> bool:
    return key in names or isinstance(key, tuple) and all(part in names for part in key)


def _as_series(given: Any, names: Sequence[Label]) -> Any:
    """A frame with one number for each row, or for each cell of a two-way table, as a Series."""
    if not isinstance(frame := as_pandas(given), pd.DataFrame):
        return given
    if frame.columns.name in names:
        return frame.stack()
    keys = [column for column in frame.columns if column in names]
    if len(frame) == 1 and len(keys) == frame.shape[1]:
        return frame.iloc[0].rename(None)
    if frame.shape[1] == len(keys) + 1:
        return (frame.set_index(keys) if keys else frame).iloc[:, 0]
    return given


def _with_margins(
    given: Any, names: Sequence[Label]
) -> tuple[dict[Label, object], dict[Label, tuple[Label, ...]]]:
    """The target with each crossing of columns keyed "a * b", and the columns of each margin."""
    nested, margins = {}, {}
    for key, value in given.items():
        value = _as_series(value, names)
        if has_labels(value) and _are_columns(key, names):
            columns = (key,) if key in names else key
            if isinstance(value, pd.Series) and len(columns) > 1 and set(value.index.names) == set(columns):
                value = value.reorder_levels(list(columns))
            key = columns[0] if len(columns) == 1 else " * ".join(map(str, columns))
            margins[key] = columns
        elif key not in names and "=" in str(key) and (stem := tidied(str(key).partition("=")[0])) in names:
            margins[stem] = (stem,)
        if key in nested:
            raise ModelError(f"{key!r} is given twice. Remove one.")
        nested[key] = value
    return nested, margins


def by_label(given: ByLabel, labels: Sequence[Label], absent: float | None = None) -> list[Any]:
    """A value for each feature from a dict or a Series, which may be nested: {a: {b: 1}} is a=b.

    A level may go without its feature's name if no other feature has that level. Only with ``absent`` may a
    feature be left out. Otherwise a misspelt level cannot hide, so a 0 for one that no point has may stand.
    """
    entries = list(_flattened(given, "="))
    found = positions([name for name, _ in entries], labels)
    named: dict[int, Any] = {}
    for j, (name, value) in zip(found, entries, strict=True):
        if j in named:
            raise ModelError(f"{labels[j]!r} is given twice. Remove one.")
        if j >= 0:
            named[j] = value
        elif value != 0 or absent is not None or _as_level(name, labels) is None:
            refuse_label(name, labels, value, taken={labels[k] for k in found if k >= 0})
    if absent is None and (lacking := [label for j, label in enumerate(labels) if j not in named]):
        raise ModelError(f"There is no value for {listing(map(repr, lacking))}. Give one for each feature.")
    return [named.get(j, absent) for j in range(len(labels))]


def positions(names: Sequence[Label], labels: Sequence[Label]) -> Array:
    """Where each name is among the labels, or −1. A level that one feature alone has may stand bare."""
    found = lookup(names, labels)
    levels = {j: label.level for j, label in enumerate(labels) if isinstance(label, LevelLabel)}
    if (lost := np.flatnonzero(found < 0)).size and levels:
        spellings = [_joined(names[k]) for k in lost.tolist()]
        bare = list(levels.values())
        # The last entry answers for the place −1.
        is_unique = np.append(~pd.Index(bare).duplicated(keep=False), False)
        places = lookup(spellings, bare)
        found[lost] = np.where(is_unique[places], np.array(list(levels))[places], -1)
    return found


def refuse_label(
    name: Label, labels: Sequence[Label], value: object = None, taken: Container[Label] = ()
) -> NoReturn:
    """Raises the error for a name that is none of the labels, and suggests one that is not ``taken``."""
    levels = [label for label in labels if isinstance(label, LevelLabel)]
    if own := [label for label in levels if label.feature == name]:
        raise ModelError(
            f"{name!r} has the levels {listing(label.level for label in own)}. "
            f'Give each a number, as in "{own[0]}".'
        )
    if (wanted := _as_level(name, labels)) is None:
        raise ModelError(f"There is no feature {name!r} here. {did_you_mean(name, labels)}")
    free = {label.level: label for label in levels if label.feature == wanted.feature and label not in taken}
    hint = did_you_mean(wanted.level, free) if free else "Every level that occurs has its number already."
    if nearest := get_close_matches(wanted.level, free, 1):
        hint = f"Did you mean {free[nearest[0]]!r}?"
    said = "is named" if value is None else f"has target {value}"
    raise ModelError(
        f"{wanted} {said}, but no point has the level {wanted.level!r}. {hint} If it is real, no weights can "
        "stand for it: add its number to that of a similar level, and remove it."
    )


def _as_level(name: Label, labels: Sequence[Label]) -> LevelLabel | None:
    """The level that the name would be, if it names one of a categorical feature."""
    features = {label.feature for label in labels if isinstance(label, LevelLabel)}
    for feature in features:
        if str(name).startswith(f"{feature}="):
            return LevelLabel(feature, str(name)[len(feature) + 1 :])
    is_lone = len(features) == 1 and all(isinstance(label, LevelLabel) for label in labels)
    return LevelLabel(features.pop(), _joined(name)) if is_lone else None


def _flattened(given: ByLabel, joint: str) -> Iterator[tuple[Label, object]]:
    """{a: {b: {c: 1}}} is a=b:c."""
    for name, value in given.items():
        if has_labels(value):
            for rest, number in _flattened(value, ":"):
                yield _joined(name) + joint + _joined(rest), number
        else:
            yield name, value


def _joined(key: Label) -> str:
    """(a, b) as "a:b"."""
    return ":".join(map(str, key)) if isinstance(key, tuple) else str(key)
