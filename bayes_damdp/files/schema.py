"""The base of the pydantic models that documents are checked against."""

from collections.abc import Mapping

import pydantic

from bayes_damdp.errors import unknown
from bayes_damdp.files.text import folded


class Schema(pydantic.BaseModel):
    """A mapping in a document. Its keys may be in any case, and an unknown one is an error."""

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: object) -> object:
        if not isinstance(given, Mapping):
            return given
        names, found = [about.alias or name for name, about in cls.model_fields.items()], {}
        for key, value in given.items():
            name = key if key in names else folded(key)
            if name in found:
                raise BadKey(key, f"the key {name!r} is given twice")
            if name not in names and cls.model_config["extra"] == "forbid":
                raise BadKey(key, str(unknown("key", key, names)))
            found[name] = value
        # `edges:` with nothing under it is an empty list.
        empty = {name for name, about in cls.model_fields.items() if about.default_factory}
        return {name: value for name, value in found.items() if value is not None or name not in empty}


class BadKey(ValueError):
    """A key that is unknown or repeated, kept so that its line can be named."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key
