"""Numba kernels for the model's own arithmetic, around the recursions in `torch_hmm.ops`.

They also keep PyTorch's threads asleep, which once woken spin on the cores that the recursions
need. Numba is slow to import, so a submodule is imported when it is first used.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
