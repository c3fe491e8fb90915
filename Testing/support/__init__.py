"""What tests and benchmarks share."""

import os
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
DATA = Path(os.environ.get("SPSSM_DATA", REPOSITORY.parent / "shared"))
