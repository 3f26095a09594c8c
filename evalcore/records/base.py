"""What all records share."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, PlainSerializer, PlainValidator, SerializationInfo, WithJsonSchema

from evalcore.advice import Message, ToolTerms

# As the context of `model_dump`: the reader is another process of ours, which has yet to word the advice.
WITH_ADVICE = {"with_advice": True}


class Record(BaseModel, frozen=True, defer_build=True, protected_namespaces=()):
    """Immutable and serialisable. A field added later needs a default, so that stored records still open."""

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed. Unlike `model_copy`, it checks their names and their values."""
        if unknown := changes.keys() - type(self).model_fields.keys():
            raise TypeError(f"{type(self).__name__} has no field {', '.join(sorted(unknown))}")
        return self.model_validate({**self.__dict__, **changes})


def _in_tool_terms(text: object) -> str:
    text = Message.from_json(text) if isinstance(text, list) else text
    if not isinstance(text, str):
        raise ValueError("Input should be a valid string")
    return text.in_terms(ToolTerms()) if isinstance(text, Message) else text


def _to_json(text: str, info: SerializationInfo) -> Any:
    return text.to_json() if isinstance(text, Message) and info.context == WITH_ADVICE else str(text)


# Text in a result that may be a Message. A tool and its command give the same JSON, so there it names the tools.
# The terminal words it anew.
Advising = Annotated[str, PlainValidator(_in_tool_terms), PlainSerializer(_to_json), WithJsonSchema({"type": "string"})]
