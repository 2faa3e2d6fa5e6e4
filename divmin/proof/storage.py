"""The certificate's file: an uncompressed ``.npz`` with a JSON header and plain arrays.

The header mirrors the records of a certificate. A record is an object with its ``kind``, an array is the name
of a member, and a float that is not finite is a string.
"""

import json
import math
import os
import typing
import zipfile
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import UnionType
from typing import Any

import numpy as np
from scipy import sparse

from divmin.errors import ModelError
from divmin.proof.checker import ProofCertificate, RelaxedRows
from divmin.proof.intervals import Array, Interval
from divmin.proof.matrices import BlockMatrix, PlacedBlock
from divmin.proof.norms import Ellipsoid, PowerOfNorm, WeightedLp
from divmin.proof.points import PointWithBasis
from divmin.proof.refusal import Refusal, require
from divmin.proof.separable import SeparableSum
from divmin.proof.statement import Group, Renyi, StatedProblem, StatedTerm

FORMAT, VERSION = "divmin certificate", 1
HEADER = "header.json"
# These names, and those of the records' fields, are the format. A change to either needs a new version.
KINDS: dict[type, str] = {
    ProofCertificate: "certificate",
    StatedProblem: "problem",
    BlockMatrix: "matrix",
    PlacedBlock: "block",
    StatedTerm: "term",
    SeparableSum: "sum",
    PowerOfNorm: "norm",
    WeightedLp: "lp",
    Ellipsoid: "ellipsoid",
    Interval: "interval",
    Group: "group",
    Renyi: "renyi",
    PointWithBasis: "point",
    RelaxedRows: "relaxation",
}

# Nothing is compressed, so no more is ever allocated than the file holds.
LARGEST_FILE = 4 * 2**30
LARGEST_HEADER = 16 * 2**20

# What zipfile, json, NumPy and SciPy raise on bytes that are not theirs.
_DAMAGE = (zipfile.BadZipFile, ValueError, LookupError, TypeError, EOFError, RuntimeError, OverflowError)


def save(certificate: ProofCertificate, path: Path) -> None:
    """The file is replaced whole or not at all."""
    arrays: dict[str, Array] = {}
    header = json.dumps({"format": FORMAT, "version": VERSION, "certificate": _encoded(certificate, arrays)})
    if len(header) > LARGEST_HEADER or sum(each.nbytes for each in arrays.values()) > 0.99 * LARGEST_FILE:
        raise ModelError("The certificate would be too large to be read back. Use fewer rows or constraints.")
    real = Path(os.path.realpath(path))
    if real.exists() and not real.is_file():
        raise ModelError(f"{path} is a folder or a device. Give the name of a file.")
    try:
        with TemporaryDirectory(prefix=".divmin-", dir=real.parent) as folder:
            with zipfile.ZipFile(draft := Path(folder, "draft"), "w") as archive:
                archive.writestr(zipfile.ZipInfo(HEADER), header)
                for name, values in arrays.items():
                    with archive.open(name, "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, values, (1, 0), allow_pickle=False)
            draft.replace(real)
    except OSError as failure:
        raise ModelError(f"{path} cannot be written: {failure.strerror or failure}.") from None


def load(path: Path) -> ProofCertificate:
    try:
        require(path.is_file(), "there is no such file")
        require(path.stat().st_size <= LARGEST_FILE, f"it is larger than {LARGEST_FILE // 2**30} GiB")
        with zipfile.ZipFile(path) as archive:
            return _Reader(archive, path.stat().st_size).certificate()
    except Refusal as refusal:
        raise ModelError(f"{path} cannot be read as a certificate: {refusal}.") from None
    except OSError as failure:
        raise ModelError(f"{path} cannot be read: {failure.strerror or failure}.") from None
    except _DAMAGE:
        raise ModelError(f"{path} is damaged or cut short, or is no certificate. Ask for a new copy.") from None


def _encoded(node: Any, arrays: dict[str, Array]) -> Any:
    if is_dataclass(node):
        parts = {field.name: _encoded(getattr(node, field.name), arrays) for field in fields(node)}
        return {"kind": KINDS[type(node)]} | parts
    if sparse.issparse(node):
        indices, indptr = node.indices.astype(np.int64), node.indptr.astype(np.int64)
        return {
            "kind": node.format,
            "shape": node.shape,
            "parts": _encoded((node.data, indices, indptr), arrays),
        }
    if isinstance(node, np.ndarray | np.floating):
        arrays[name := f"{len(arrays)}.npy"] = np.asarray(node)
        return name
    if isinstance(node, tuple):
        return [_encoded(each, arrays) for each in node]
    return repr(node) if isinstance(node, float) and not math.isfinite(node) else node


@cache
def _field_types(record: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(record)
    return {field.name: hints[field.name] for field in fields(record)}


class _Reader:
    """Builds only the records that the type of each field allows."""

    def __init__(self, archive: zipfile.ZipFile, size: int) -> None:
        self._archive, members = archive, archive.infolist()
        is_plain = all(each.compress_type == zipfile.ZIP_STORED for each in members)
        require(is_plain and sum(each.file_size for each in members) <= size, "it is compressed")
        self._unread = {each.filename: each for each in members}

    def certificate(self) -> ProofCertificate:
        require(HEADER in self._unread, "it has no header")
        require(self._unread[HEADER].file_size <= LARGEST_HEADER, "its header is too large")
        header = json.loads(self._archive.read(HEADER))
        require(header["format"] == FORMAT, "it is a file of another kind")
        require(header["version"] == VERSION, f"it is not of version {VERSION}, so upgrade divmin")
        return self._decoded(header["certificate"], ProofCertificate)

    def _decoded(self, node: Any, kind: Any) -> Any:
        if kind == Array:
            return self._array(node)
        if typing.get_origin(kind) is tuple:
            return tuple(self._decoded(each, typing.get_args(kind)[0]) for each in node)
        options = typing.get_args(kind) if isinstance(kind, UnionType) else (kind,)
        if isinstance(node, dict):
            return self._record(
                node, {KINDS[option]: option for option in options if option in KINDS}[node["kind"]]
            )
        node = float(node) if kind is float else node
        require(type(node) in options, "a field has the wrong type")
        return node

    def _record(self, node: dict[str, Any], record: Any) -> Any:
        values = {}
        for name, kind in _field_types(record).items():
            is_matrix = record is PlacedBlock and name == "entries"
            values[name] = self._matrix(node[name]) if is_matrix else self._decoded(node[name], kind)
        return record(**values)

    def _matrix(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return self._array(node)
        layout = {"csr": sparse.csr_array, "csc": sparse.csc_array}[node["kind"]]
        values, indices, starts = map(self._array, node["parts"])
        # SciPy's own test passes over the offsets if the last of them is 0.
        is_ordered = indices.dtype == starts.dtype == np.int64 and np.all(starts[1:] >= starts[:-1])
        require(is_ordered, "the offsets of a sparse matrix decrease")
        matrix = layout((values, indices, starts), shape=tuple(node["shape"]))
        matrix.check_format(full_check=True)
        require(matrix.has_canonical_format, "a sparse matrix has two entries in one place")
        return matrix

    def _array(self, name: str) -> Array:
        """Each member is read once, so that a small file cannot stand for a large problem."""
        info = self._unread.pop(name)
        with self._archive.open(info) as member:
            np.lib.format.read_magic(member)
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
            require(dtype.str[1:] in ("f8", "i8"), "an array holds something other than numbers")
            is_whole = min(shape, default=0) >= 0 and 8 * math.prod(shape) == info.file_size - member.tell()
            require(is_whole, "an array does not have the size that it claims")
            member.seek(0)
            values = np.lib.format.read_array(member, allow_pickle=False)
        return values.astype(dtype.newbyteorder("="), copy=False)
