"""Parts of the configuration that cost nothing until a file has them.

Importing every kind of service and action, and building its validator, would add a tenth to the
time of a small run.
"""

import functools
import importlib
from typing import Annotated, Any, get_args, get_origin

from pydantic import GetJsonSchemaHandler, TypeAdapter, ValidationInfo
from pydantic_core import CoreSchema, core_schema


def deferred(module: str, name: str) -> Any:
    """Stands in an annotation for the type of this name, in a module of this package."""
    return Annotated[Any, _Deferred(module, name)]


def resolved(annotation: Any) -> Any:
    """The type for which `deferred` stands, or else the annotation itself."""
    marks = get_args(annotation)[1:] if get_origin(annotation) is Annotated else ()
    return next((mark.type for mark in marks if isinstance(mark, _Deferred)), annotation)


class _Deferred:
    def __init__(self, module: str, name: str) -> None:
        self._module, self._name = module, name

    @property
    def type(self) -> Any:
        return getattr(importlib.import_module(f"{__package__}.{self._module}"), self._name)

    @functools.cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        if isinstance(self.type, type):
            # The adapter then shares the model's validator, and builds no second one.
            self.type.model_rebuild()  # type: ignore[attr-defined]
        return TypeAdapter(self.type)

    def _validate(self, value: Any, info: ValidationInfo) -> Any:
        return self._adapter.validate_python(value, context=info.context)

    def __get_pydantic_core_schema__(self, *_: object) -> CoreSchema:
        return core_schema.with_info_plain_validator_function(self._validate)

    def __get_pydantic_json_schema__(self, _: CoreSchema, handler: GetJsonSchemaHandler) -> Any:
        # Only a schema within another is put among the definitions.
        return handler(core_schema.no_info_after_validator_function(str, self._adapter.core_schema))
