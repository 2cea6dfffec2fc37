"""A pipeline that is set to bfloat16, and keeps the float16 sample inputs that were packaged with it.

Its head cannot take bfloat16, so the lowered body has to hand float16 back. Run it with `python`.
"""

import torch
from torch import nn

import dtconform


class Pipeline(nn.Module):
    def __init__(self, hands_back: torch.dtype) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Linear(16, 32), nn.GELU()).bfloat16()
        self.head = nn.Linear(32, 4).half()
        self.hands_back = hands_back

    def forward(self, features):
        return self.head(self.body(features).to(self.hands_back))


def check(mended: bool) -> dtconform.Results:
    packaged = torch.randn(2, 16).half()
    return dtconform.check_pipeline(
        Pipeline(torch.float16 if mended else torch.bfloat16),
        packaged.bfloat16() if mended else packaged,
        {"body": "bf16", "head": dtconform.Part(dtypes=["fp16", "fp32"])},
        precision="bfloat16",
        output_precision="float16",
    )


if __name__ == "__main__":
    print(check(mended=False).explain())
    print("\nMended:", check(mended=True))
