"""A pattern that is RE2 if it is written as text, and JavaScript's if it is written as `{js, flags}`."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import TypeAdapter, ValidationInfo, WrapValidator

from evalcore.checks.javascript import JavaScriptPattern
from evalcore.parsing.fields import Pattern, SelectivePattern, compile_pattern

AnyPattern = str | JavaScriptPattern


def _by_its_shape(text: Any) -> WrapValidator:
    """A plain union would report every mistake twice, once for each spelling."""
    as_text: TypeAdapter[str] = TypeAdapter(text, config={"defer_build": True})

    def validate(data: Any, _: Callable[[Any], Any], info: ValidationInfo) -> AnyPattern:
        if isinstance(data, dict):
            return JavaScriptPattern.model_validate(data, context=info.context)
        return as_text.validate_python(data)

    return WrapValidator(validate)


EitherPattern = Annotated[AnyPattern, _by_its_shape(Pattern)]
EitherSelectivePattern = Annotated[AnyPattern, _by_its_shape(SelectivePattern)]


def show_pattern(pattern: AnyPattern) -> str:
    return f"/{pattern}/" if isinstance(pattern, str) else str(pattern)


def occurs_in(text: str, pattern: AnyPattern) -> bool:
    """Raises CannotJudge."""
    return compile_pattern(pattern).search(text) is not None if isinstance(pattern, str) else pattern.occurs_in(text)


def count_in(text: str, pattern: AnyPattern) -> int:
    """Raises CannotJudge."""
    if isinstance(pattern, str):
        return sum(1 for _ in compile_pattern(pattern).finditer(text))
    return pattern.count_in(text)


def has_javascript(*patterns: AnyPattern | None) -> bool:
    return any(isinstance(pattern, JavaScriptPattern) for pattern in patterns)
