"""Wake steering on FLORIS: a yaw table that learns how the site differs from the model."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
