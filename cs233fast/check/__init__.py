"""Is this model right? Is my implementation right?

`verify` tests a fitted model against its algorithm's definition. `compare` runs a function beside
the `cs233ref` function of the same name. Both return a `Report`.
"""

from cs233fast.check._engine.compare import compare
from cs233fast.check._engine.report import Report
from cs233fast.check._engine.verify import verify

__all__ = ["Report", "compare", "verify"]
