"""A mean with its standard error, to the digits that the error supports."""

from decimal import Decimal

from mcengine.messages import power_of_ten

_EXACT_DIGITS = 4
# An error this far below its mean is the rounding of the computation itself.
_NEGLIGIBLE = 1e-9


def _exponent(value: float, digits: int) -> int:
    """Of the leading digit, once the value is rounded."""
    return int(f"{value:.{digits - 1}e}".partition("e")[2])


def with_error(mean: float, se: float, exact: bool = False) -> str:
    """The error keeps one digit, or two if it starts with 1 or 2. The mean ends where it does."""
    if exact or not _NEGLIGIBLE * abs(mean) < se < float("inf"):
        text = _written([mean], _exponent(mean, _EXACT_DIGITS) - _EXACT_DIGITS + 1) if mean else "0"
        return text if exact else f"{text} ± ?"
    digits = 2 if f"{se:.1e}"[0] in "12" else 1
    return _written([mean, se], _exponent(se, 2) - digits + 1)


def _written(values: list[float], last: int) -> str:
    """Rounded to 10^last. Very small and very large values share one power of ten."""
    # As decimals, since rounding may pass the largest float.
    rounded = [round(Decimal(value), -last) + 0 for value in values]
    lead = max(map(abs, rounded)).adjusted()
    if -4 <= lead < 7:
        return " ± ".join(f"{each:,.{max(-last, 0)}f}" for each in rounded).replace("-", "−")
    text = " ± ".join(f"{each.scaleb(-lead):.{lead - last}f}" for each in rounded).replace("-", "−")
    return f"({text})×{power_of_ten(lead)}" if len(values) > 1 else f"{text}×{power_of_ten(lead)}"
