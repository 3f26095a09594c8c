"""JSON Schemas of the suite's files, for editors. `python -m evalcore.suite.schema FOLDER` writes them."""

import json
from pathlib import Path
from typing import Any

import click
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from evalcore.checks.render.judge import Range
from evalcore.checks.rules.tools import Tool
from evalcore.parsing.section import Section
from evalcore.suite.case_file import CaseFile
from evalcore.suite.entry_file import EntryFile

_FILES: dict[str, tuple[type[Section], str]] = {
    "eval.json": (EntryFile, "A skilltrial suite's entry file"),
    "case.json": (CaseFile, "A skilltrial case"),
}
_YES_OR_NO = "^([01tTfFyYnN]|[tT]rue|TRUE|[fF]alse|FALSE|[yY]es|YES|[nN]o|NO|[oO]n|ON|[oO]ff|OFF)$"


class _AsRead(GenerateJsonSchema):
    """An editor gives each scalar a type. The reader takes its text, so `404` is a string and `"3"` a number."""

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return super().str_schema(schema) | {"type": ["string", "number", "boolean", "null"]}

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": "^[-+]?[0-9_]+(\\.0+)?$"}

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return super().float_schema(schema) | {"type": ["number", "string"], "pattern": "^[-+.0-9_eE]+$"}

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return {"type": ["boolean", "integer", "string"], "minimum": 0, "maximum": 1, "pattern": _YES_OR_NO}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchemaValue:
        """A choice that is tidied before it is checked, as `post` is to `POST`, has spellings that no list gives."""
        inner = schema["schema"]
        if inner["type"] == "literal":
            return {"type": "string", "examples": inner["expected"]}
        return super().function_before_schema(schema)

    def function_plain_schema(self, schema: core_schema.PlainValidatorFunctionSchema) -> JsonSchemaValue:
        """A `Deferred` field is described by the model that it would build."""
        model: type[Section] = schema["metadata"]["model"]()
        model.model_rebuild()
        return self.generate_inner(model.__pydantic_core_schema__)

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        """Any optional key may be left blank. Defaults are left out, since many only stand for "not given"."""
        return {"anyOf": [self.generate_inner(schema["schema"]), {"enum": [None, ""]}]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        model, described = schema["cls"], super().model_schema(schema)
        # Docstrings speak to whoever works on the models.
        described.pop("description", None)
        if issubclass(model, Section) and not model.strict:
            described["additionalProperties"] = True
            if misplaced := sorted(model.misplaced.keys() - described["properties"].keys()):
                described["propertyNames"] = {"not": {"enum": misplaced}}
        if issubclass(model, Tool) and described["required"] == ["name"]:
            described["type"] = ["object", "string"]
        if model is Range:
            described |= self.float_schema(core_schema.float_schema()) | {"type": ["object", "number", "string"]}
        return described


def schemas() -> dict[str, str]:
    """The text of each file, by name. Draft 7 is the newest that every editor knows."""
    texts = {}
    for name, (model, title) in _FILES.items():
        schema = model.model_json_schema(schema_generator=_AsRead, ref_template="#/definitions/{model}")
        definitions = schema.pop("$defs")
        whole = {"$schema": "http://json-schema.org/draft-07/schema#", **schema, "title": title}
        texts[name] = json.dumps(whole | {"definitions": definitions}, indent=1) + "\n"
    return texts


@click.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def main(folder: Path) -> None:
    """Write the JSON Schemas of the entry file and of a case file into FOLDER."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in schemas().items():
        (folder / name).write_text(text, encoding="utf-8")
        click.echo(folder / name)


if __name__ == "__main__":
    main()
