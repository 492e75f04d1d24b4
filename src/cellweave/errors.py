"""The error that users see."""

import importlib
import re
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

# Whole commands in backticks are matched too, so that they stay as they are.
_OPTION = re.compile(
    r"`[^`]*`|(?<![^\s(])--(?P<name>[a-z]+(?:-[a-z]+)*)(?![\w-]|\.\w)"
    r"(?: (?P<value>(?:[A-Z]+|\d+\w*)(?:[,.:]\w+)*"
    r"|maps|consensus|paper|quality|segment|isolate)\b(?![/\\-]))?"
)
_SWITCHES = ("adapt", "boundaries", "keep_masks", "overwrite")
_PLURALS = {"model_option": "model_options", "variant": "variants"}


class InputError(ValueError):
    """A file or an option is wrong. The message gives the cause and the cure."""

    @property
    def message(self) -> str:
        """The message as it was written, with the command line's names for options."""
        return super().__str__()

    def __str__(self) -> str:
        """Return the message with Python's keywords in place of those names."""
        return _OPTION.sub(_as_keyword, self.message)


def _as_keyword(match: re.Match[str]) -> str:
    if not match["name"]:
        return match[0]
    name, value = match["name"].replace("-", "_"), match["value"]
    name = _PLURALS.get(name, name)
    if value:
        return f"{name}={value}" if value.replace(".", "", 1).isdigit() else f'{name}="{value}"'
    return f"{name}=True" if name in _SWITCHES else f"`{name}`"


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Report whatever a decoder raises inside this block as a fault of the file `name`."""
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"You may not read {name}. Change its permissions, or use a copy.") from error
    except MemoryError as error:
        raise InputError(f"{name} does not fit in this computer's memory. Crop it first.") from error
    except Exception as error:
        raise damaged(name, str(error) or type(error).__name__) from error


def damaged(name: object, reason: str) -> InputError:
    """Return the error for a file that is not what its header says."""
    return InputError(f"{name} is truncated or damaged ({reason}). Copy or export it again.")


@contextmanager
def reading_stored(name: object) -> Iterator[None]:
    """As `reading`, for a file that we wrote ourselves."""
    with reading(name):
        try:
            yield
        except InputError, PermissionError, MemoryError:
            raise
        except Exception as error:
            raise InputError(
                f"{name} is damaged or was edited ({str(error) or type(error).__name__}). "
                "Restore it from a copy, or make it anew under another name."
            ) from error


def check_format(name: object, found: int, newest: int) -> None:
    """Refuse something that a later release stored."""
    if found > newest:
        raise InputError(
            f"{name} is in format {found}, and this cellweave reads up to {newest}. Upgrade cellweave."
        )


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that only `extra` installs, or say how to get it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise InputError(f"{purpose} needs {module}. Run: pip install 'cellweave[{extra}]'") from error
