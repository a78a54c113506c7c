import hashlib
import os
from pathlib import Path

import matplotlib
from hypothesis import HealthCheck, settings

matplotlib.use("Agg")
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")

# Numba's cache misses a change to a function that another file calls, so each state of the compiled code has its own.
ROOT = Path(__file__).parents[1]
SOURCES = [path.read_bytes() for path in sorted((ROOT / "bayesglm").rglob("*.py"))]
DIGEST = hashlib.sha256(b"".join(text for text in SOURCES if b"numba" in text or b".compilation import" in text))
os.environ.setdefault("NUMBA_CACHE_DIR", str(ROOT / ".numba_cache" / DIGEST.hexdigest()[:12]))
