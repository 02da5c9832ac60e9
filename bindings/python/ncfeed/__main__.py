"""`python -m ncfeed` prints the version, and whether the build has CUDA."""

from . import __version__, has_cuda

print(f"ncfeed {__version__}, {'with' if has_cuda else 'without'} CUDA")
