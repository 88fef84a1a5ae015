"""Checks recorded requests, and the replies to them, against Power BI's Swagger file."""

import json
import re
import uuid

import jsonschema


class Swagger:
    def __init__(self, path):
        self._api = json.loads(path.read_text(encoding="utf-8-sig"))

    def check(self, request):
        """The id of the request's operation. Raises if the request or its reply does not fit."""
        operation, in_path = self._operation(request)
        parameters = operation.get("parameters", [])
        assert set(request.query) <= {each["name"] for each in parameters if each["in"] == "query"}
        for parameter in parameters:
            value = (in_path | request.query).get(parameter["name"])
            if parameter["in"] == "body":
                assert request.headers["Content-Type"] == "application/json"
                self._validate(request.json, self._closed(parameter["schema"]))
            elif value is None:
                assert not parameter.get("required")
            elif parameter["type"] == "integer":
                assert int(value) >= parameter.get("minimum", 0)
            elif parameter.get("format") == "uuid":
                uuid.UUID(value)
        reply = operation["responses"][str(request.reply.status)]
        if isinstance(request.reply.body, dict):
            self._validate(request.reply.body, reply["schema"])
        return operation["operationId"]

    def _operation(self, request):
        for template, methods in self._api["paths"].items():
            match = re.fullmatch(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template), request.path)
            if match and request.method.lower() in methods:
                return methods[request.method.lower()], match.groupdict()
        raise AssertionError(f"{request.method} {request.path} is not in the API")

    def _closed(self, schema):
        """The schema with its references spelled out, and unknown keys forbidden."""
        if "$ref" in schema:
            name = schema["$ref"].rpartition("/")[2]
            schema = self._api["definitions"][name]
            if name == "DatasetRefreshRequest":
                # The schema requires notifyOption; the operation's text says that an enhanced
                # refresh must leave it out.
                alone = {"required": ["notifyOption"], "maxProperties": 1}
                without = {"not": {"required": ["notifyOption"]}, "minProperties": 1}
                schema = {"properties": schema["properties"], "oneOf": [alone, without]}
        if "items" in schema:
            return schema | {"items": self._closed(schema["items"])}
        if "properties" in schema:
            properties = {name: self._closed(each) for name, each in schema["properties"].items()}
            return schema | {"properties": properties, "additionalProperties": False}
        return schema

    def _validate(self, value, schema):
        whole = schema | {"definitions": self._api["definitions"]}
        jsonschema.Draft4Validator(whole).validate(value)
