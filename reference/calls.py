"""The words for how a call is made, shared by cases, results and expectations."""

FORMS = ("function", "method", "operator", "aten", "in-place", "out")

AUTOCAST_BFLOAT16, AUTOCAST_FLOAT16 = "autocast-bfloat16", "autocast-float16"
BACKWARD, DYNAMIC, DEFAULT_FLOAT64 = "backward", "dynamic", "default-float64"
MODES = (AUTOCAST_BFLOAT16, AUTOCAST_FLOAT16, BACKWARD, DYNAMIC, DEFAULT_FLOAT64)

CHAINS = ("cast", "widen", "constant", "fusion")
