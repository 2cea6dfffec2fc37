"""Time the sweep of torch-mlir's abstract_interp_lib_gen.py, and confirm each wrong dtype by a direct call."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import torch

import dtconform
from dtconform.conformance.dtype_checker.targets import load_module
from dtconform.reports.schema import JUDGED


def arguments_of(call, tensor):
    """Evaluate a finding's call with `tensor(shape, dtype)` for each tensor."""
    text = re.sub(r"\b([a-z]+\d*)\[([\d,]*)\]", r"tensor([\2], \1)", call[call.index("(") :])
    return eval(f"collect{text}", {**vars(torch), "tensor": tensor, "collect": lambda *args, **kwargs: (args, kwargs)})


def confirmed(finding, module):
    """Without the checker: the op on real tensors, and the function on ranks and dtypes."""
    device = "meta" if "from meta" in finding.expected else "cpu"
    namespace, name, overload = finding.op.split(".")
    args, kwargs = arguments_of(finding.call, lambda shape, dtype: torch.ones(shape, dtype=dtype, device=device))
    results = getattr(getattr(getattr(torch.ops, namespace), name), overload)(*args, **kwargs)
    true = [
        torch.as_tensor(result, dtype=torch.float64 if type(result) is float else None) for result in listed(results)
    ]
    args, kwargs = arguments_of(finding.call, lambda shape, dtype: (len(shape), dtype))
    function = getattr(module, finding.op.removesuffix(".default").replace(".", "\u3007") + "\u3021dtype")
    claimed = function(*args, **{key + "_rank_dtype" * isinstance(v, tuple): v for key, v in kwargs.items()})
    return [tensor.dtype for tensor in true] != listed(claimed)


def listed(results):
    return list(results) if isinstance(results, tuple) else [results]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    file = parser.parse_args().file
    with tempfile.TemporaryDirectory() as folder:
        started = time.monotonic()
        command = [
            sys.executable,
            "-m",
            "dtconform",
            "dtype-functions",
            file,
            "--exit-zero",
            "--out",
            Path(folder, "run"),
        ]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        seconds, used = time.monotonic() - started, os.times()
        results = dtconform.load(Path(folder, "run"))
    warnings.simplefilter("ignore")
    table, module = results.table, load_module(file)
    wrong = list(results.findings.query("kind == 'dtype'").itertuples())
    judged = table.loc[table["status"].isin(JUDGED), "op"].nunique()
    print(f"{judged} of {table['op'].nunique()} functions judged on {len(table)} calls")
    print(f"{seconds:.0f} s, {used.children_user + used.children_system:.0f} CPU-s")
    print(f"{len(wrong)} return a wrong dtype, {sum(confirmed(finding, module) for finding in wrong)} confirmed")
    print(f"{sum('from meta' in finding.expected for finding in wrong)} of them on meta, for want of a CPU kernel")
    print(f"{len(results.findings) - len(wrong)} have other faults only")


if __name__ == "__main__":
    main()
