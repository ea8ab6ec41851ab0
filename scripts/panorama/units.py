"""Sizes, times and counts for people, written as the terminal commands write them."""
from collections.abc import Callable, Mapping, Sequence

Show = Callable[[float], str]


def _scaled(value: float, step: int, units: Sequence[str]) -> str:
    power = 0
    while value >= step and power + 1 < len(units):
        value /= step
        power += 1
    decimals = 0 if power == 0 or value >= 99.95 else 1 if value >= 9.995 else 2
    return f"{value:.{decimals}f} {units[power]}"


def size(value: float) -> str:
    return _scaled(value, 1024, ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"))


def time(value: float) -> str:
    return _scaled(value, 1000, ("ns", "µs", "ms", "s"))


def count(value: float) -> str:
    return f"{value:,.0f}"


def compact(value: float) -> str:
    return _scaled(value, 1000, ("", "k", "M", "G", "T")).replace(" ", "")


def rate(value: float) -> str:
    return count(value) if value >= 99.95 else f"{value:.3g}" if value >= 0.01 else \
        "<0.01" if value else "0"


def share(part: float, whole: float) -> str:
    percent = 100 * part / whole if whole else 0
    if 99.5 <= percent < 100:
        return ">99%"
    return f"{percent:.0f}%" if percent >= 9.95 or not percent else \
        f"{percent:.1f}%" if percent >= 0.1 else "<0.1%"


def counted(number: int, noun: str) -> str:
    return f"{count(number)} {noun}{'' if number == 1 else 's'}"


def signed(value: float, show: Show = size) -> str:
    return ("+" if value > 0 else "−") + show(abs(value)) if value else "0"


def round_label(value: float, show: Show) -> str:
    """Without the zeros that an axis does not need: "2 MiB" for "2.00 MiB"."""
    text = show(value)
    digits = text[:len(text) - len(text.lstrip("0123456789."))]
    trimmed = digits.rstrip("0").rstrip(".") if "." in digits else digits
    return trimmed + text[len(digits):] if value else "0"


def error(entry: Mapping[str, int], key: str = "error_bytes") -> str:
    """What follows an estimate from a sampled trace; empty for an exact figure."""
    return f" ± {size(entry[key])}" if entry.get(key) else ""
