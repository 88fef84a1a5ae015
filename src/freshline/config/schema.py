"""The JSON Schema of freshline.yaml, for editors. It accepts the short forms too."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from freshline.config.model import Config

_REFERENCE = {"type": "string", "pattern": r"\$\{.+\}"}


class _ForYaml(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        # A default as the program holds it, such as a duration, is not what one would write.
        described = self.generate_inner(schema["schema"])
        default = schema.get("default")
        is_as_written = isinstance(default, str | int | float)
        return {**described, "default": default} if is_as_written else described

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        described = super().function_before_schema(schema)
        if described.get("type") == "array":
            # A list with a validator before it takes one item in its place.
            return {"anyOf": [described.get("items", {}), described]}
        if schema["schema"]["type"] == "model-fields":
            # Such a validator turns a name or a URL into the mapping that it stands for.
            described["type"] = ["object", "string"]
        return described

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        # The reader takes 2024 or true as text wherever text is wanted.
        return {**super().str_schema(schema), "type": ["string", "number", "boolean"]}

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return {"anyOf": [super().int_schema(schema), _REFERENCE]}

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return {"anyOf": [super().bool_schema(schema), _REFERENCE]}


def json_schema() -> dict[str, Any]:
    described = Config.model_json_schema(schema_generator=_ForYaml)
    for section in ("sources", "services", "tables", "actions", "jobs"):
        described["properties"][section]["type"] = ["object", "null"]
    return {"$schema": _ForYaml.schema_dialect, **described, "title": "freshline.yaml"}
