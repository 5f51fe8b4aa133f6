"""Bringing a checkpoint of an earlier format version up to the present one."""

from typing import Any

from asyncrl.aliases import Arrays

# Every checkpoint of version 1 that has a use for one of these holds it.
_FIELDS_OF_VERSION_1 = ("Q", "pi", "visits", "legal", "theta", "w", "units", "tally", "clock.n")


def header_of(header: dict[str, Any]) -> dict[str, Any]:
    if header["version"] == 1:
        return header | {"labels": {"obs": None, "action": None}}
    return header


def arrays_of(header: dict[str, Any], arrays: Arrays, fresh: Arrays) -> Arrays:
    """`fresh` are the arrays of a new agent, which stand in for fields that were added since."""
    if header["version"] == 1:
        added = {
            name: array
            for name, array in fresh.items()
            if not {name, name.partition(".")[0]} & set(_FIELDS_OF_VERSION_1)
        }
        declared = {k[5:]: array for k, array in arrays.items() if k.startswith("rule.")}
        return added | declared | arrays
    if "explorer.novelty" in arrays:  # in some files it has this name, and padding
        return {"novelty": arrays["explorer.novelty"][..., : arrays["Q"].shape[-1]]} | arrays
    return arrays
