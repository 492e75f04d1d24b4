"""Deciding what each dimension of an image is."""

from cellweave.errors import InputError
from cellweave.stack import Source

_GUESSES = {2: "YX", 3: "ZYX or --axes CYX", 4: "ZCYX or --axes CZYX", 5: "TCZYX or --axes TZCYX"}


def resolve_axes(source: Source, given: str | None) -> tuple[str, tuple[str, ...]]:
    """Return a letter per dimension, and notes on anything that the file left open.

    Dimensions of length 1 that mean nothing are marked Q.
    """
    if given is not None:
        return _fit(source, given.strip().upper()), ()
    if source.axes_question:
        raise InputError(source.axes_question)
    axes = "".join(axis if axis in "TCZYXS" else "Q" for axis in source.axes)
    unnamed = [i for i, axis in enumerate(axes) if axis == "Q" and source.shape[i] > 1]
    if len(unnamed) == 1 and set(axes) <= set("QSYX") and _is_complete(axes):
        # Nothing is measured until the user gives a z size, which confirms this reading.
        at = unnamed[0]
        note = (
            f"The file does not name its axis of length {source.shape[at]}: read as z. --axes changes that."
        )
        return f"{axes[:at]}Z{axes[at + 1 :]}", (note,)
    if unnamed or not _is_complete(axes):
        raise InputError(f"{source.name} does not say what its axes are. {_cure(source)}")
    if axes == "CYX" and not source.channels:
        return axes, (f"One plane with {source.shape[0]} channels. If they are z planes, add --axes ZYX.",)
    return axes, ()


def _is_complete(axes: str) -> bool:
    named = axes.replace("Q", "")
    return "Y" in named and "X" in named and len(set(named)) == len(named)


def _fit(source: Source, given: str) -> str:
    if not set(given) <= set("TCZYXSQ") or not _is_complete(given):
        raise InputError(
            f"--axes {given} must have Y and X, may have T, C and Z, and each only once. {_cure(source)}"
        )
    axes = given
    if len(given) == sum(length > 1 for length in source.shape):
        letters = iter(given)
        axes = "".join(next(letters) if length > 1 else "Q" for length in source.shape)
    if len(axes) != len(source.shape) or any(
        axis == "Q" and length > 1 for axis, length in zip(axes, source.shape, strict=True)
    ):
        raise InputError(f"--axes {given} does not fit {source.name}. {_cure(source)}")
    return axes


def _cure(source: Source) -> str:
    shape = " × ".join(map(str, source.shape))
    if len(source.shape) not in _GUESSES:
        return f"Its shape is {shape}, but an image has 2 to 5 dimensions: save one stack by itself."
    return (
        f"Its shape is {shape}: give one letter for each, for example --axes {_GUESSES[len(source.shape)]}."
    )
