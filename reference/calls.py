"""The words for how a call is made and how it can fail, shared by cases, results and expectations."""

FORMS = ("function", "method", "operator", "aten", "in-place", "out")

AUTOCAST_BFLOAT16, AUTOCAST_FLOAT16 = "autocast-bfloat16", "autocast-float16"
BACKWARD, DYNAMIC, DEFAULT_FLOAT64 = "backward", "dynamic", "default-float64"
MODES = (AUTOCAST_BFLOAT16, AUTOCAST_FLOAT16, BACKWARD, DYNAMIC, DEFAULT_FLOAT64)

CHAINS = ("cast", "widen", "constant", "fusion")

KINDS = ("crash", "timeout", "error", "dtype", "shape", "mutation", "value", "alias", "layout", "accepts-invalid")
"""Of mismatch, the worst first."""
