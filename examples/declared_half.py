"""A compiled model that declares `half`, and a caller that feeds `float16` and compares the two as strings.

By type the two agree, so the fault is the caller's table of names. Run it with `python`.
"""

import torch

import dtconform

PARA_INFO = {
    "input": {"image": {"name": "Parameter_0_0", "id": "((half*)(inputs[0]))", "shape": [1, 8]}},
    "output": {"scores": {"name": "Result_3_0", "id": "((half*)(outputs[0]))", "shape": [1, 4]}},
}
TYPES = {"float16": torch.float16, "float32": torch.float32}


def feed(tensor: torch.Tensor, types: dict[str, torch.dtype]) -> None:
    declared = PARA_INFO["input"]["image"]["id"].lstrip("(").partition("*")[0]
    if declared not in [name for name, dtype in types.items() if dtype == tensor.dtype]:
        raise TypeError(f"the model takes {declared}, and is fed {tensor.dtype}")


def check_tensors(dtype: torch.dtype) -> dtconform.Results:
    return dtconform.check_signature(PARA_INFO, {"image": torch.ones(1, 8, dtype=dtype)}, torch.ones(1, 4).half())


def types_of(mended: bool) -> dict[str, torch.dtype]:
    return TYPES | {"half": torch.float16} if mended else TYPES


def check(mended: bool) -> dtconform.Results:
    return dtconform.check_dtype_table(types_of(mended), emitted=["half"])


if __name__ == "__main__":
    print("Fed float16:", check_tensors(torch.float16))
    print(check_tensors(torch.bfloat16).explain(), end="\n\n")
    print(check(mended=False).explain())
    print("\nMended:", check(mended=True))
