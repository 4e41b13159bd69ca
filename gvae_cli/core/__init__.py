"""Everything that a backbone, objective or guide may import.

The names are in __init__.pyi. Each is imported when it is first used, so that reading a header needs no torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
