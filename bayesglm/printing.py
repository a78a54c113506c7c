"""Text that standard output can carry, whatever its encoding."""

import sys

IN_ASCII = {
    "…": "...",
    "−": "-",
    "×": "x",
    "·": "*",
    "÷": "/",
    "√": "sqrt ",
    "²": "^2",
    "⁻": "^-",
    "¹": "1",
    "±": "+/-",
    "≤": "<=",
    "≥": ">=",
    "η": "eta",
    "θ": "theta",
    "λ": "lambda",
    "μ": "mu",
    "σ": "sigma",
    "τ": "tau",
    "φ": "phi",
    "χ": "chi",
}


def printable(text: str) -> str:
    """A sign that the encoding lacks is spelt out, and any other such character gets Python's escape."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    spelt = {ord(sign): word for sign, word in IN_ASCII.items() if not sign.encode(encoding, "ignore")}
    return text.translate(spelt).encode(encoding, "backslashreplace").decode(encoding)
