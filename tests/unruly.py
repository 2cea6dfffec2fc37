"""torch.compile back ends that misbehave, each on cases of its own."""

import os
import signal
import threading
import time

import torch

import dtconform


def _inputs(graph, op, dtype):
    return [
        node
        for node in graph.graph.nodes
        if node.target is op and getattr(node.args[0], "meta", {}).get("example_value", node).dtype == dtype
    ]


def honest(graph, examples):
    return graph.forward


def unruly(graph, examples):
    if _inputs(graph, torch.neg, torch.int8):
        os.kill(os.getpid(), signal.SIGSEGV)
    if _inputs(graph, torch.neg, torch.int16):
        os._exit(0)
    if _inputs(graph, torch.neg, torch.float16):
        raise dtconform.Unsupported("no float16")
    if _inputs(graph, torch.neg, torch.float64):
        raise ValueError("[red]internal[/red] \x1b[2J error")
    return graph.forward


def hanging(graph, examples):
    if _inputs(graph, torch.neg, torch.int64):
        time.sleep(1000)
    return graph.forward


def refusing(graph, examples):
    raise NotImplementedError("nothing at all")


def raising_on_nan(graph, examples):
    def run(*inputs):
        if any(x.dtype == torch.float32 and x.isnan().any() for x in inputs):
            raise FloatingPointError("NaN")
        return graph(*inputs)

    return run


def wrong_in_company(graph, examples):
    """Negates float32 wrongly, but only beside a float64 case."""
    if _inputs(graph, torch.neg, torch.float64):
        for node in _inputs(graph, torch.neg, torch.float32):
            node.target = torch.abs
        graph.recompile()
    return graph.forward


def failing_in_company(graph, examples):
    if len(examples) > 1:
        raise ValueError("one input only")
    return graph.forward


class Faults(torch.fx.Interpreter):
    """One fault of each kind."""

    def call_function(self, target, args, kwargs):
        x = args[0]
        if target is torch.bitwise_not and x.is_floating_point():
            return x.clone()
        if target is torch.floor and x.dtype == torch.float16:
            os.kill(os.getpid(), signal.SIGFPE)
        if target is torch.ceil and x.dtype == torch.float16:
            raise ValueError("no")
        result = target(*args, **kwargs)
        if x.dtype != torch.float16 or "out" in kwargs:
            return result
        faults = {
            torch.sin: lambda: result.float(),
            torch.cos: lambda: result[None],
            torch.tan: lambda: result.contiguous(),
            torch.clone: lambda: x if result.stride() == x.stride() else result,
            torch.neg: lambda: (x.as_strided((1,), (1,)).fill_(9), result)[1] if x.numel() else result,
            torch.exp: lambda: result.clamp(max=1000),
            torch.trunc: lambda: result + 0.0,
        }
        return faults.get(target, lambda: result)()


def faulty(graph, examples):
    return Faults(graph).run


class Threaded(dtconform.Backend):
    """Its work is done by a thread that it starts up front, which a forked copy would lack."""

    def prepare(self):
        from concurrent.futures import ThreadPoolExecutor

        self.pool = ThreadPoolExecutor(1)
        self.pool.submit(threading.get_ident).result()

    def version(self):
        return f"telemetry {os.environ['ORT_DISABLE_TELEMETRY']}{os.environ['OPENVINO_TELEMETRY_OPTOUT']}"

    def compile(self, pack):
        def run(program, inputs):
            return inputs and self.pool.submit(dtconform.Outcome.of, program.fn, *inputs).result()

        return lambda draw: list(map(run, pack, draw))


not_a_backend = 3
