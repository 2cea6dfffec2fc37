"""A float16 conversion pass whose inserted cast forgets the layout of its input. Run it with `python`."""

import torch
from torch import nn

import dtconform


class Convert(nn.Module):
    def __init__(self, dtype: torch.dtype, keeps_layout: bool) -> None:
        super().__init__()
        self.dtype, self.keeps_layout = dtype, keeps_layout

    def forward(self, x):
        # The compiler's default layout is NHWC, and a node gets it unless it asks for its input's.
        layout = torch.preserve_format if self.keeps_layout else torch.channels_last
        return torch.empty_like(x, dtype=self.dtype, memory_format=layout).copy_(x)


def check(mended: bool) -> dtconform.Results:
    pipeline = nn.Sequential()
    pipeline.add_module("convert", Convert(torch.float16, keeps_layout=mended))
    pipeline.add_module("conv", nn.Conv2d(3, 8, 3).half())
    parts = {"convert": dtconform.Part(), "conv": dtconform.Part("float16", layout="NCHW")}
    return dtconform.check_pipeline(pipeline, torch.randn(1, 3, 8, 8), parts, output_precision="float16")


if __name__ == "__main__":
    print(check(mended=False).explain())
    print("\nMended:", check(mended=True))
