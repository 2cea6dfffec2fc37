"""A back end that does not go through torch.compile: each program is traced to ATen ops and replayed.

Run it from this folder:

    dtconform run --backend traced_backend:Traced --op add
"""

from functools import partial

from torch.fx.experimental.proxy_tensor import make_fx

import dtconform


class Traced(dtconform.Backend):
    promises = dtconform.Promises(rejects_invalid=False)

    def compile(self, pack):
        runs = [partial(dtconform.Outcome.of, make_fx(program.fn)(*program.inputs)) for program in pack]
        return lambda draw: [inputs and run(*inputs) for run, inputs in zip(runs, draw, strict=True)]
