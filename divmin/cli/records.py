"""Results as strictly valid JSON, in which a number that is not finite is null."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, Any

import numpy as np

from divmin.problem import Result
from divmin.spec.loading import Loaded

if TYPE_CHECKING:
    from divmin.proof import Proof


def record(result: Result, spec: Loaded) -> dict[str, Any]:
    """All but the lists that have an entry for each row."""
    qualification, solved = result.qualification, result.status.has_solution
    return {
        "status": str(result.status),
        "value": result.value,
        "primal_value": result.primal_value,
        "dual_value": result.dual_value,
        "gap": result.gap,
        "qualification": {
            "status": qualification.status,
            "holds": bool(qualification.holds),
            "min_eps": qualification.min_eps,
            "direction": None if qualification.holds else qualification.witness,
            "reasons": qualification.reasons,
        },
        "multipliers": by_block(result, spec, "multiplier") if solved else None,
        "achieved": by_block(result, spec, "achieved") if solved else None,
        "effective_sample_size": result.effective_sample_size if solved else None,
        "notes": result.declaration.notes,
    }


def by_block(result: Result, spec: Loaded, column: str) -> dict[str, dict[str, float]]:
    """A column of the result's table under the spec's names. The two ends of an interval share a multiplier."""
    blocks: dict[str, dict[str, float]] = {}
    for name, rows in result.table.groupby("constraint", sort=False):
        block, features = blocks.setdefault(spec.problem.blocks[name], {}), rows["feature"]
        for key, value in zip(
            map(str, features if features.is_unique else range(len(rows))), rows[column], strict=True
        ):
            block[key] = value + (block.get(key, 0.0) if column == "multiplier" else 0.0)
    return blocks


def dumps(value: Any) -> str:
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, np.ndarray):
        return np.where(np.isfinite(value), value, None).tolist()  # type: ignore[call-overload]
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if isinstance(value, float) and not np.isfinite(value) else value


def proof_record(proof: Proof) -> dict[str, Any]:
    return {
        "status": str(proof.status),
        "lower": proof.lower,
        "upper": proof.upper,
        "qualified": proof.qualified,
        "relaxed": [{"row": row, "miss": miss} for row, miss in proof.relaxed],
        "reason": proof.reason or None,
    }
