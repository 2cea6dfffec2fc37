"""`check_model` on pretrained models: its verdicts and cost on real compilers, and the planted faults that it traces.

Exits 1 if a model does not run, a finding is not confirmed without dtconform, or a fault is not traced to its op alone.
"""

import argparse
import copy
import json
import os
import sys

import torch
from planted_in_models import FAULTS
from pretrained import MODELS
from processes import cost_of

RUNS = [("resnet18", "onednn", "bfloat16")]
RUNS += [(model, *target) for target in (("onnxruntime", "float16"), ("inductor", "bfloat16")) for model in MODELS]


def _cat_keeps_strides() -> bool:
    """A language model's cache starts as an empty tensor, and eager's `cat` makes the first keys contiguous."""

    def append(cache: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
        return torch.cat([cache, keys], dim=-2)

    inputs = torch.tensor([]), torch.ones(1, 5, 3, 4).transpose(1, 2)
    return torch.compile(append)(*inputs).stride() != append(*inputs).stride()


CONFIRMATIONS = {("inductor", "cat", "layout"): _cat_keeps_strides}
"""For each finding on a real compiler, plain torch that shows it."""


def _cpu_seconds() -> float:
    return sum(os.times()[:4])


class _FirstOutput(torch.nn.Module):
    """Exporters do not take a language model's cache."""

    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *tensors: torch.Tensor) -> torch.Tensor:
        result = self.model(**dict(zip(self.names, tensors, strict=True)))
        return result if isinstance(result, torch.Tensor) else result[0]


@torch.no_grad()
def _compile_once(model: torch.nn.Module, inputs: dict[str, torch.Tensor], backend: str, precision: str) -> None:
    """What a check's cost is measured against: one compilation, run as a user would, and the float64 reference."""

    def converted(dtype: torch.dtype) -> tuple[torch.nn.Module, tuple[torch.Tensor, ...]]:
        tensors = tuple(tensor.to(dtype) if tensor.is_floating_point() else tensor for tensor in inputs.values())
        return _FirstOutput(copy.deepcopy(model), list(inputs)).to(dtype).eval(), tensors

    lowered, tensors = converted(getattr(torch, precision))
    if backend == "onnxruntime":
        torch.onnx.export(lowered, tensors, dynamo=True, verbose=False)(*tensors)
    elif backend == "onednn":
        torch.jit.enable_onednn_fusion(True)
        torch._C._jit_set_autocast_mode(False)
        frozen = torch.jit.freeze(torch.jit.trace(lowered, tensors, check_trace=False))
        frozen(*tensors), frozen(*tensors)  # the second call fuses
    else:
        torch.compile(lowered, backend=backend)(*tensors)
    wide, tensors = converted(torch.float64)
    wide(*tensors)


def _job(job: str, name: str, backend: str, precision: str) -> None:
    model, inputs = MODELS[name]()
    loaded, report = _cpu_seconds(), {}
    if job == "check":
        import dtconform
        from dtconform.conformance.kept_workers import close_kept

        results = dtconform.check_model(model, inputs, backend=backend, precision=precision)
        close_kept()  # a process's time counts once it has ended
        report = {"ran": not results.gaps(), "text": results.explain()}
        report["findings"] = results.findings[["backend", "op", "kind"]].to_numpy().tolist()
    else:
        _compile_once(model, inputs, backend, precision)
    print(json.dumps({**report, "whole": _cpu_seconds(), "loaded": _cpu_seconds() - loaded}))


def _measured(*job: str) -> dict:
    serial = {"OMP_NUM_THREADS": "1", "TORCHINDUCTOR_COMPILE_THREADS": "1", "ORT_DISABLE_TELEMETRY": "1"}
    cost = cost_of([__file__, "--job", *job], serial, watch=True)
    *_, report = (line for line in cost.printed.splitlines() if line.startswith('{"'))
    return json.loads(report) | {"peak": cost.memory}


def on_compilers(name: str, backend: str, precision: str, cost: bool) -> bool:
    check = _measured("check", name, backend, precision)
    print(f"\n{name} in {precision} on {backend}\n{check['text']}")
    confirmed = [CONFIRMATIONS.get(tuple(finding), bool)() for finding in check["findings"]]
    print(f"{sum(confirmed)} of {len(confirmed)} findings are confirmed without dtconform")
    print(f"The check took {check['whole']:.0f} CPU-s and {check['peak']:.1f} GiB", flush=True)
    if cost:
        once = _measured("once", name, backend, precision)
        for key, words in {"whole": "the whole process", "loaded": "after the model is loaded"}.items():
            print(f"  {words}: {check[key]:.1f} s against {once[key]:.1f} s, {check[key] / once[key]:.1f}x", flush=True)
    return check["ran"] and all(confirmed) and (backend != "onednn" or "fusion groups" in check["text"])


def planted(name: str) -> list[bool]:
    import dtconform

    model, inputs = MODELS[name]()
    traced = []
    for _, precision, fault in (entry for entry in FAULTS if entry[0] == name):
        results = dtconform.check_model(model, inputs, backend=fault, precision=precision)
        traced.append(set(results.findings["op"]) == {fault.op})
        blamed = ", ".join(dict.fromkeys(results.findings["op"])) or "nothing"
        seen = f"the whole model's status is {results.table['status'][0]}"
        print(f"{name} in {precision}, {fault.op} ({fault.name}): blames {blamed}; {seen}", flush=True)
    return traced


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", action="append", choices=MODELS, help="default: all")
    parser.add_argument("--backend", action="append", choices=["onednn", "onnxruntime", "inductor", "planted"])
    parser.add_argument("--cost", action="store_true", help="also compile each model once, and compare the times")
    parser.add_argument("--job", nargs=4, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.job:
        return _job(*given.job)
    names = given.model or list(MODELS)
    runs = [run for run in RUNS if run[0] in names and run[1] in (given.backend or [run[1]])]
    good = [on_compilers(*run, given.cost) for run in runs]
    if "planted" in (given.backend or ["planted"]):
        good += (traced := [found for name in names for found in planted(name)])
        print(f"{sum(traced)} of {len(traced)} planted faults are traced to their op")
    sys.exit(0 if all(good) else 1)


if __name__ == "__main__":
    main()
