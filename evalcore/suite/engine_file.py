"""The `engine` and `skills` sections, which a suite and a model judge both have."""

from typing import Any, Self

from pydantic import ValidationInfo, field_validator, model_validator

from evalcore.engines import ENGINES, canonical_name
from evalcore.parsing.fields import ExistingFolder, Glob, InnerPath, Text
from evalcore.parsing.section import Section, source_of
from evalcore.parsing.yaml_source import Map
from evalcore.suite.optional_sections import Custom
from evalcore.wording import suggest


class Model(Section, frozen=True):
    provider: str | None = None
    name: str | None = None
    base_url: str | None = None
    params: dict[str, str] = {}


class EngineSettings(Section, frozen=True):
    strict = False
    misplaced = dict.fromkeys(("provider", "base_url"), "model")

    name: Text
    model: Model = Model.model_construct()
    version: str | None = None
    kwargs: dict[str, str] = {}
    entry: str | None = None
    custom: Custom | None = None

    @field_validator("name")
    @classmethod
    def _without_alias(cls, name: str) -> str:
        return canonical_name(name)

    @field_validator("custom", mode="before")
    @classmethod
    def _only_for_other_names(cls, custom: Any, info: ValidationInfo) -> Any:
        if (name := info.data.get("name")) not in ENGINES or not isinstance(custom, Map):
            return custom
        message = f'custom has no effect, because "{name}" is a built-in engine. Give your engine another name.'
        source_of(info).report("warning", custom.line, message)
        return None

    @model_validator(mode="after")
    def _is_known(self) -> Self:
        if self.name not in ENGINES and not self.custom:
            choices = suggest(self.name, sorted(ENGINES))
            raise ValueError(f'there is no engine "{self.name}". {choices} Your own agent needs engine.custom.')
        return self


class SkillEntry(Section, frozen=True):
    source: Text = "local_path"
    path: ExistingFolder
    target: InnerPath | None = None
    include: list[Glob] = []
    exclude: list[Glob] = []
