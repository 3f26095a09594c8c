"""Reads skill-up's credentials.yaml, which has keys and endpoints by provider. Few users have one."""

from pathlib import Path

import yaml
from pydantic import BaseModel, ValidationError

from evalcore.engines import Vendor
from evalcore.errors import SkilltrialError


class _Endpoint(BaseModel, coerce_numbers_to_str=True, str_strip_whitespace=True):
    api_key: str | None = None
    base_url: str | None = None


class Provider(_Endpoint):
    anthropic: _Endpoint | None = None
    openai: _Endpoint | None = None

    def key_and_url(self, vendor: Vendor) -> tuple[str | None, str | None]:
        special = getattr(self, vendor) or self
        return special.api_key or self.api_key, special.base_url or self.base_url


class _File(BaseModel):
    providers: dict[str, Provider | None] | None = None


def read_providers(path: Path) -> dict[str, Provider | None]:
    try:
        content = yaml.safe_load(path.read_bytes())
        providers = _File.model_validate(content or {}).providers
        return {name.lower(): provider for name, provider in (providers or {}).items()}
    except FileNotFoundError:
        return {}
    # The libraries' own messages quote the text, and so the keys.
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
    except ValidationError as error:
        problem = f"has the wrong kind of value at {'.'.join(map(str, error.errors()[0]['loc'][:2])) or 'the top'}"
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = "is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")
    raise SkilltrialError(
        f"{path} {problem}. It should read like `providers: {{acme: {{api_key: KEY, base_url: URL}}}}`."
    )
