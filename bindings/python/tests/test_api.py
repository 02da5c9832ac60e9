"""The public API is the one that api/python.txt lists, and all of it is documented."""

import dataclasses
import functools
import inspect
import os
import re

from support import ROOT

import ncfeed
import ncfeed.torch
from ncfeed import _options

LISTING = ROOT / "api/python.txt"
# The listing has the constructors of these.
MADE_BY_USERS = {"Cache", "Channel", "GpuBuffer", "Loader"}
PROTOCOLS = """__array__ __bool__ __cuda_array_interface__ __dlpack__ __dlpack_device__ __enter__
__getitem__ __iter__ __len__ __next__""".split()


def members(kind):
    """By name. An attribute that is set on instances has None."""
    found = {}
    for base in reversed(kind.__mro__):
        if base.__module__.startswith("ncfeed"):
            found |= dict.fromkeys(re.findall(r"self\.(\w+)[^(\n]*? = ", inspect.getsource(base)))
            found |= vars(base)
            if dataclasses.is_dataclass(base) or issubclass(base, tuple):
                found |= dict.fromkeys(base.__annotations__)
    shown = PROTOCOLS + ["__init__"] * (kind.__name__ in MADE_BY_USERS)
    return {name: value for name, value in sorted(found.items()) if name[0] != "_" or name in shown}


def items():
    for module in [ncfeed, ncfeed.torch]:
        for name in module.__all__:
            item = getattr(module, name)
            yield f"{module.__name__}.{name}", item
            if inspect.isclass(item):
                for member, value in members(item).items():
                    yield f"{module.__name__}.{name}.{member}", value


def lines():
    for name, item in items():
        if inspect.isfunction(item):
            yield name + str(inspect.signature(item)).replace("'", "").replace('"', "")
        elif inspect.isclass(item) and issubclass(item, Exception):
            yield f"{name}({item.__base__.__name__})"
        else:
            yield name
    for name, kind in vars(_options).items():
        if name.endswith("Options"):
            yield from (f"keyword of {name}: {key}" for key in sorted(kind.__optional_keys__))


def test_the_api_is_the_listed_one():
    text = "".join(f"{line}\n" for line in lines())
    if os.environ.get("NCFEED_UPDATE_API"):
        LISTING.write_text(text)
    assert text == LISTING.read_text(), "if the change is meant, run with NCFEED_UPDATE_API=1"


def test_every_class_function_and_property_is_documented():
    kinds = (type, type(lines), property, functools.cached_property)
    public = [pair for pair in items() if isinstance(pair[1], kinds) and "__" not in pair[0]]
    assert len(public) > 100 and [name for name, item in public if not item.__doc__] == []


def test_the_constructors_that_the_listing_lacks_keep_their_parameters():
    def parameters(kind):
        signature = inspect.signature(kind).parameters.values()
        return [str(parameter.replace(annotation=parameter.empty)) for parameter in signature]

    assert parameters(ncfeed.Reducer) == []
    assert parameters(ncfeed.Forcing) == ["name"]
    stack = ["channels", "window=1", "normalise=None", "sentinel=None", "output=None"]
    assert parameters(ncfeed.Stack) == [*stack, "hold=False", "axes=()"]
