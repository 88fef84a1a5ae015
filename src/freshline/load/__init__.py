"""Loading a table: plan what to read, apply it, check the result, and only then publish."""

from freshline.load.loader import Loader

__all__ = ["Loader"]
