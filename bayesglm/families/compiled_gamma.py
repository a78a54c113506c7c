"""log Γ and ψ for compiled loops, free of branches and library calls so that those loops are vectorised."""

from bayesglm.compilation import inlined, log, log1p

SHIFT = 8
"""From here Stirling's series is right to 10⁻¹²."""
MAX_ARGUMENT = 1e30


@inlined
def _shifted(x: float) -> tuple[float, float]:
    """x·(x + 1)···(x + 7), and the slope of its logarithm."""
    a = x * (x + 7)
    b, c, d = a + 6, a + 10, a + 12
    product = a * b * (c * d)
    return product, (2 * x + 7) * ((a + b) * (c * d) + a * b * (c + d)) / product


@inlined
def _stirling(z: float) -> tuple[float, float]:
    """What log Γ has beyond Stirling's approximation, and ψ beyond log z."""
    t = 1 / z
    s = t * t
    value = t * (1 / 12 - s * (1 / 360 - s * (1 / 1260 - s * (1 / 1680 - s * (1 / 1188)))))
    return value, -t / 2 - s * (1 / 12 - s * (1 / 120 - s * (1 / 252 - s * (1 / 240 - s * (1 / 132)))))


@inlined
def log_gamma(x: float) -> tuple[float, float]:
    """Less log √(2π), with its slope."""
    z = x + SHIFT
    (product, pull), (value, slope), log_z = _shifted(x), _stirling(z), log(z)
    return (z - 0.5) * log_z - z + value - log(product), log_z + slope - pull


@inlined
def log_rising(x: float, n: float) -> tuple[float, float]:
    """log Γ(x + n) − log Γ(x), and its slope in x. Both keep their digits as x grows."""
    x = min(x, MAX_ARGUMENT)
    z = x + SHIFT
    (before, first), (after, last), growth = _shifted(x), _shifted(x + n), log1p(n / z)
    (low, low_slope), (high, high_slope) = _stirling(z), _stirling(z + n)
    value = (z - 0.5) * growth + n * (log(z + n) - 1) + (high - low) + (log(before) - log(after))
    return value, growth + (high_slope - low_slope) + (first - last)
