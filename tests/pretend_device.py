"""A device whose tensors keep their data on the CPU, and refuse to mix with ordinary ones, as a GPU's do.

torch can't forget a device, so this runs in a process of its own. It runs each of its arguments as a gvae command, with
this device as `auto`, and prints a line for each: its exit code, how many operations the device ran, and its output.
"""

import json
import sys
import traceback
from functools import partial
from types import SimpleNamespace

import torch
from torch.utils import backend_registration
from torch.utils._pytree import tree_leaves, tree_map_only
from typer.testing import CliRunner

aten = torch.ops.aten
torch.utils.rename_privateuse1_backend("pretend")
DEVICE = torch.device("pretend", 0)
CROSSING = (aten.copy_, aten._to_copy)
INDEXING = (aten.index, aten.index_put_, aten.index_put, aten._index_put_impl_)
FACTORIES = ("empty", "empty_strided", "arange", "eye", "linspace", "randint", "randperm", "fft_fftfreq")


class Module(backend_registration._DummyBackendModule):
    """It draws from the CPU's generator."""

    def manual_seed(self, seed):
        pass

    def get_amp_supported_dtype(self):
        return [torch.bfloat16]


class Pretend(torch.Tensor):
    operations = 0
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, held):
        own = cls._make_wrapper_subclass(
            cls, held.shape, held.stride(), held.storage_offset(), dtype=held.dtype, device=DEVICE
        )
        own.held = held
        return own

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, args=(), kwargs=None):
        return run(operation, *args, **kwargs or {})


def require_one_device(operation, args, kwargs):
    """As on CUDA, a single number may be anywhere, and so may the indices into a tensor that is on the device."""
    indexes = operation.overloadpacket in INDEXING and isinstance(args[0], Pretend)
    tensors = [each for each in tree_leaves((args[2:] if indexes else args, kwargs)) if isinstance(each, torch.Tensor)]
    strays = [each for each in tensors if not isinstance(each, Pretend) and each.dim()]
    if strays and operation.overloadpacket not in CROSSING:
        raise RuntimeError(f"{operation} mixes devices: a tensor of the shape {list(strays[0].shape)} is on the CPU")


def run(operation, *args, **kwargs):
    Pretend.operations += 1
    require_one_device(operation, args, kwargs)
    target = kwargs.get("device") or DEVICE
    kwargs |= {"device": torch.device("cpu")} if "device" in kwargs else {}
    given = {id(getattr(each, "held", each)): each for each in tree_leaves((args, kwargs))}
    args, kwargs = tree_map_only(Pretend, lambda each: each.held, (args, kwargs))

    def placed(result):
        if id(result) in given and operation._schema.is_mutable:
            return given[id(result)]
        return Pretend(result) if target.type == DEVICE.type else result

    return tree_map_only(torch.Tensor, placed, operation(*args, **kwargs))


def install():
    backend_registration._setup_privateuseone_for_python_backend("pretend", Module())
    kernels = torch.library.Library("aten", "IMPL")
    for name in FACTORIES:
        for overload in (getattr(getattr(aten, name), each) for each in getattr(aten, name).overloads()):
            if any(each.name == "device" for each in overload._schema.arguments):
                kernels.impl(overload, partial(run, overload), "PrivateUse1")
    kernels.impl("_copy_from", lambda source, target, _=False: run(aten.copy_.default, target, source), "PrivateUse1")
    return kernels


def visited(model):
    """In place of the explorer's server: what its page asks for."""
    from gvae_cli.explorer.routes import routes

    ask = {each.path: each.endpoint for each in routes(model).routes}
    ask["/held-out"]()
    for name in ("/edit", "/download"):
        ask[name](ask["/start/random"](0)["token"], {"class": "hat"})
    return SimpleNamespace(run=lambda _: None)


def main(commands):
    from gvae_cli.commands.app import app
    from gvae_cli.data import pretrained
    from gvae_cli.evaluation import encoders
    from gvae_cli.explorer import server
    from gvae_cli.model import devices
    from helpers import untrained_resnet

    devices.best_device, server.server_for = lambda: DEVICE, visited
    pretrained.resnet, encoders.published = untrained_resnet, lambda *_, **__: untrained_resnet(None)
    for command in commands:
        Pretend.operations = 0
        result = CliRunner().invoke(app, command)
        fault = "".join(traceback.format_exception(result.exception)) if result.exception else ""
        print(json.dumps([result.exit_code, Pretend.operations, result.output + fault]), flush=True)


if __name__ == "__main__":
    kernels = install()
    main(sys.argv[1:])
