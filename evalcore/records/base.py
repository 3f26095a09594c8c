"""What all records share."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, Field, PlainSerializer, PlainValidator, SerializationInfo, WithJsonSchema

from evalcore.advice import Message, ToolTerms
from evalcore.records.untrusted import dump_message, read_message


class Record(BaseModel, frozen=True, defer_build=True, protected_namespaces=()):
    """Immutable and serialisable. A field added later needs a default, so that stored records still open."""

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed. Unlike `model_copy`, it checks their names and their values."""
        if unknown := changes.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}")
        return self.model_validate({**self.__dict__, **changes})


def omitted_when(default: Any) -> Any:
    """For a field that is added to a record with a digest: earlier records keep theirs, and stay reusable."""
    return Field(default, exclude_if=lambda value: value == default)


def _in_tool_terms(value: object) -> str:
    text = read_message(value)
    return text.in_terms(ToolTerms()) if isinstance(text, Message) else text


def _dump_in_tool_terms(text: str, info: SerializationInfo) -> Any:
    return dump_message(_in_tool_terms(text), info)


# Like `Advising` in JSON, but the value itself names flags, so a report can show it as it is.
Noting = Annotated[
    str, PlainValidator(read_message), PlainSerializer(_dump_in_tool_terms), WithJsonSchema({"type": "string"})
]
# Text in a result that may be a Message. A tool and its command give the same JSON, so there it names the tools.
# The terminal words it anew. The agent's words in it are marked as in `Quoting`.
Advising = Annotated[
    str, PlainValidator(_in_tool_terms), PlainSerializer(dump_message), WithJsonSchema({"type": "string"})
]
