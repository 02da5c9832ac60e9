"""`python -m ncfeed` says which build this is."""

from . import __version__, has_cuda

print(f"ncfeed {__version__}, {'with' if has_cuda else 'without'} CUDA")
