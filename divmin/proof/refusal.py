"""The one way in which a step of a proof fails."""


class Refusal(Exception):
    """Something could not be proved. The message is the reason, as a clause."""


def require(condition: object, reason: str) -> None:
    """Conditions say what must hold, never what must not, so that a comparison with NaN refuses."""
    if not condition:
        raise Refusal(reason)
