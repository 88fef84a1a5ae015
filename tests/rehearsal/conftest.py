from tests.examples.conftest import estate

__all__ = ["estate"]
