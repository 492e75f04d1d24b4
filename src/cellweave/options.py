"""Options that are lists of numbers."""

import re
from collections.abc import Iterable

from cellweave.errors import InputError

Numbers = str | float | Iterable[float] | None


def parse_numbers(given: Numbers, option: str, low: float, high: float, example: str) -> list[float]:
    """Return the numbers in a list or in a string such as "0.1,0.2", each from `low` to `high`."""
    if given is None:
        return []
    parts = re.split(r"[,;\s]+", given.strip()) if isinstance(given, str) else given
    try:
        numbers = [float(part) for part in (parts if isinstance(parts, Iterable) else [parts])]
    except TypeError, ValueError:
        numbers = []
    if not numbers or not all(low <= number <= high for number in numbers):
        raise InputError(f"{option} is {given}. Give numbers from {low:g} to {high:g}, such as {example}.")
    return numbers


def parse_number(given: Numbers, option: str, low: float, high: float, example: str) -> float | None:
    """Return one number from `low` to `high`, or None if none is given."""
    numbers = parse_numbers(given, option, low, high, example)
    if len(numbers) > 1:
        raise InputError(f"{option} is {given}. Give one number, such as {example}.")
    return numbers[0] if numbers else None


def parse_whole(given: Numbers, option: str, low: int, high: int, example: str) -> list[int]:
    """Return as many whole numbers as `example` has."""
    numbers, count = parse_numbers(given, option, low, high, example), example.count(",") + 1
    if numbers and (len(numbers) != count or not all(number.is_integer() for number in numbers)):
        raise InputError(f"{option} is {given}. Give {count} whole numbers, such as {example}.")
    return [int(number) for number in numbers]
