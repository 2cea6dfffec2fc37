"""What a device accepts and returns, recorded into a file for machines that lack the device."""

from __future__ import annotations

import gzip
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from dtconform.conformance.dtype_checker.answers import Answer, Reply, ask_torch
from dtconform.conformance.dtype_checker.calls import Call, type_name
from dtconform.conformance.dtype_checker.forms import find_forms
from dtconform.conformance.dtype_checker.overloads import DTYPE_BY_NUMBER, find_overload
from dtconform.conformance.dtype_checker.signatures import Types, calls_of
from dtconform.conformance.dtype_checker.survival import TORCH_TIMEOUT, ask_all, run_series
from dtconform.conformance.isolation import Death
from dtconform.conformance.verdict import describe_error
from dtconform.reference.errors import UsageError

FORMAT_VERSION = 1
_DTYPES = {type_name(dtype): dtype for dtype in (*DTYPE_BY_NUMBER.values(), None)}


def _signature(call: Call) -> str:
    return ",".join(type_name(kind).removeprefix("Python ") for kind in call.types)


def _parse(words: str) -> Answer:
    if words in (Reply.REJECTED.value, Reply.NO_KERNEL.value, Reply.OTHER_DEVICE.value):
        return Answer(Reply(words))
    return Answer(Reply.DTYPES, tuple(_DTYPES[name] for name in words.split(", ") if name))


@dataclass(frozen=True)
class DeviceRecord:
    device: str
    torch_version: str
    answers: dict[tuple[str, str, str], Answer]
    """By overload, form and signature."""

    def answer(self, call: Call) -> Answer | None:
        return self.answers.get((call.form.overload.name, call.form.key, _signature(call)))

    @classmethod
    def load(cls, path: Path) -> DeviceRecord:
        try:
            data = path.read_bytes()
            content = json.loads(gzip.decompress(data) if path.suffix == ".gz" else data)
            if content["format_version"] > FORMAT_VERSION:
                newer = f"format version {content['format_version']}, and this dtconform reads up to {FORMAT_VERSION}"
                raise UsageError(f"{path} has {newer}; upgrade dtconform")
            answers = {
                (op, form, signature): answer
                for op, forms in content["ops"].items()
                for form, groups in forms.items()
                for answer, signatures in zip(map(_parse, groups), groups.values(), strict=True)
                for signature in signatures.split(" ")
            }
            return cls(f"recorded {content['device']}", content["torch"], answers)
        except UsageError:
            raise
        except (OSError, EOFError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise UsageError(f"cannot read {path} as recorded device answers ({describe_error(error)})") from None


def record(device: str, ops: Sequence[str], path: Path) -> dict[str, Any]:
    """Write the device's answers to the calls that a sweep of these ops makes. Returns the file's content."""
    if path.exists() or not path.parent.is_dir():
        raise UsageError(f"cannot record into {path}: it must be a new file in a folder that exists")
    content: dict[str, Any] = {"format_version": FORMAT_VERSION, "device": device, "hardware": _hardware(device)}
    content |= {"torch": torch.__version__, "ops": {}, "not_recorded": {}}
    overloads, planned = [], []
    for op in ops:
        try:
            overloads.append(find_overload(op))
        except UsageError as error:
            content["not_recorded"][op] = str(error)
    for overload, forms in zip(overloads, find_forms([(overload, []) for overload in overloads]), strict=True):
        if isinstance(forms, str):
            content["not_recorded"][overload.name] = forms
        else:
            planned.append([call for form in forms for call in calls_of(form, Types())])
    if not planned:
        raise UsageError("there is nothing to record: no valid call was found for any of these ops")
    given = ask_all([(lambda calls: _ask_device(calls, device), calls) for calls in planned])
    for calls, answers in zip(planned, given, strict=True):
        content["ops"][calls[0].form.overload.name] = _by_form_and_answer(calls, answers)
    data = (json.dumps(content, indent=1) + "\n").encode()
    try:
        path.write_bytes(gzip.compress(data, mtime=0) if path.suffix == ".gz" else data)
    except OSError as error:
        raise UsageError(f"cannot record into {path}: {error.strerror}") from None
    return content


def _by_form_and_answer(calls: Sequence[Call], answers: Sequence[Answer]) -> dict[str, dict[str, str]]:
    forms: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for call, answer in zip(calls, answers, strict=True):
        if answer.accepts or answer.refuses:
            forms[call.form.key][str(answer) if answer.accepts else answer.reply.value].append(_signature(call))
    return {form: {words: " ".join(group) for words, group in groups.items()} for form, groups in forms.items()}


def _hardware(device: str) -> str:
    """In a child, since no fork survives the start of CUDA."""

    def describe(_: object) -> Iterator[str]:
        try:
            kind = torch.ones(1, device=device).device.type
        except Exception as error:
            raise UsageError(f"torch cannot use the device {device!r} here: {describe_error(error)}") from None
        yield torch.cuda.get_device_name(device) if kind == "cuda" else kind

    name = run_series([describe], TORCH_TIMEOUT)[0][-1]
    if isinstance(name, Death):
        raise UsageError(f"torch cannot use the device {device!r} here: {name.how}")
    return name


def _ask_device(calls: Sequence[Call], device: str) -> Iterator[Answer]:
    for call in calls:
        answer = ask_torch(call, device)
        if torch.device(device).type not in ("cpu", "meta"):
            try:
                torch.accelerator.synchronize(device)
            except RuntimeError:
                # After a failed kernel every call would look rejected, so the next gets a new process.
                raise SystemExit(1) from None
        yield answer
