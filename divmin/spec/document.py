"""From a TOML file to a checked spec, and refusals that name the file and the key."""

import gzip
import json
import re
import reprlib
import tomllib
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from divmin.errors import ModelError, did_you_mean
from divmin.spec.schema import (
    BallSection,
    ConstraintSection,
    ObjectiveSection,
    PenaltySection,
    SampleSection,
    Section,
    Spec,
    SupportSection,
    TableSection,
)

_SECTIONS: dict[str, type[Section]] = {
    "support": SupportSection,
    "objective": ObjectiveSection,
    "constraint": ConstraintSection,
    "penalty": PenaltySection,
    "ball": BallSection,
    "sample": SampleSection,
}
_REQUIRED = {
    "support": '[support], with data = "sample.csv" under it',
    "rho": "the bound on the divergence, as in rho = 0.1",
}
# A file with more faults than this has its first ones listed.
MOST_COMPLAINTS = 8


@contextmanager
def at(place: object) -> Iterator[None]:
    """Puts the place in front of any refusal."""
    try:
        yield
    except ModelError as refusal:
        raise ModelError("\n".join(f"{place}: {line}" for line in str(refusal).split("\n"))) from None


def require_file(path: Path) -> None:
    try:
        if path.is_file():
            return
        beside = [each.name for each in path.parent.iterdir()] if path.parent.is_dir() else []
    except OSError as failure:
        raise ModelError(f"{path} cannot be read: {failure.strerror}.") from None
    nearest = get_close_matches(path.name, beside, 1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest and nearest[0] != path.name else ""
    raise ModelError(f"There is no file {str(path)!r}.{hint}")


def text_of(path: Path, encoding: str | None, remedy: str) -> str:
    """The text of a file, with plain line ends. Without an encoding it is Unicode, as its mark says."""
    require_file(path)
    try:
        data = gzip.decompress(path.read_bytes()) if path.suffix.lower() == ".gz" else path.read_bytes()
        text = data.decode(encoding or json.detect_encoding(data))
    except UnicodeDecodeError as failure:
        line = failure.object.count(b"\n", 0, failure.start) + 1
        raise ModelError(
            f"Line {line} of {path.name} is not in the encoding {failure.encoding}. {remedy}"
        ) from None
    except (LookupError, UnicodeError):
        raise ModelError(f"{path.name} cannot be read with encoding = {encoding!r}. {remedy}") from None
    except (OSError, EOFError, zlib.error) as failure:
        raise ModelError(f"{path} cannot be read: {getattr(failure, 'strerror', None) or failure}.") from None
    text = text.removeprefix("\ufeff")
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def read_spec(path: Path) -> Spec:
    text = text_of(path, None, "Save the spec as UTF-8.")
    with at(path):
        try:
            document = tomllib.loads(text)
            return Spec.model_validate(document)
        except ValidationError as failure:
            errors = sorted(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
            raise ModelError(
                "\n".join(_complaint(error, document) for error in errors[:MOST_COMPLAINTS])
            ) from None
        except (ValueError, RecursionError) as failure:
            raise ModelError(
                f"This is not valid TOML: {failure}.{_quoted_line(text, failure)} Text needs straight quotes, "
                "and so does a key with a space, an accent or an = sign; numbers take a decimal point; "
                "Windows paths take / for \\."
            ) from None


def _quoted_line(text: str, failure: Exception) -> str:
    """The line that tomllib blames, with what cannot be seen, such as a no-break space, spelt out."""
    if not (found := re.search(r"at line (\d+)", str(failure))):
        return ""
    line = text.split("\n")[int(found[1]) - 1]
    return f" The line is {line[:120]!r}."


def section_place(kind: str, k: int, name: object, count: int) -> str:
    """What messages call the k-th of the tables of one kind."""
    if name:
        return f"{kind} {name!r}"
    return f"{kind} {k + 1}" if count > 1 else kind


def _complaint(error: ErrorDetails, document: dict[str, Any]) -> str:
    """One of pydantic's errors as "place: what is wrong, and what to do"."""
    if not error["loc"]:
        return str(error["ctx"]["error"])
    *parents, last = path = [part for part in error["loc"] if isinstance(part, str)]
    section = _SECTIONS.get(parents[-1], Spec) if parents else Spec
    places = list(path)
    if len(error["loc"]) > 1 and isinstance(k := error["loc"][1], int):
        tables = document[path[0]] if isinstance(document[path[0]], list) else [document[path[0]]]
        places[0] = section_place(
            path[0], k, isinstance(tables[k], dict) and tables[k].get("name"), len(tables)
        )
    value = reprlib.repr(error["input"])
    match error["type"]:
        case "extra_forbidden":
            return ": ".join([*places[:-1], f"There is no key {last!r}. {_whereabouts(last, section)}"])
        case "missing":
            return ": ".join([*places[:-1], f"The key {last!r} is missing. Add {_REQUIRED[last]}."])
        case "value_error":
            said = str(error["ctx"]["error"])
        case "literal_error":
            annotation = section.model_fields[last].annotation
            choices = [c for arg in get_args(annotation) for c in get_args(arg) or [arg] if isinstance(c, str)]
            said = f"{value} is not known. {did_you_mean(str(error['input']).lower(), choices)}"
        case "advice":
            said = f"{value} will not do. Give {error['msg']}."
        case "model_type":
            said = f"{value} will not do. Give a table of keys."
        case _:
            said = f"{value} will not do. {error['msg']}."
    if isinstance(error["input"], str) and re.fullmatch(r"[-+]?[\d.,]*\d", error["input"]):
        said += " A number takes no quotes."
    return ": ".join([*places, said])


def _whereabouts(key: str, section: type[Section]) -> str:
    """Advice on a key that the section does not have: where it belongs, or how it is spelt."""
    if key.lower() in section.model_fields:
        return f"Did you mean {key.lower()!r}?"
    if key in Spec.model_fields:
        return "It belongs at the top of the file, above every [table]."
    if homes := [name for name, other in _SECTIONS.items() if key in other.model_fields]:
        is_for_reading = "reading" in section.model_fields and key in TableSection.model_fields
        margins = f" For a file of margins, write reading = {{ {key} = … }}." if is_for_reading else ""
        return f"It belongs in {' or '.join(homes)}.{margins}"
    return did_you_mean({"epsilon": "eps"}.get(key, key), section.model_fields)
