"""Give each of several parameters that are described together its own type and default."""

from typing import Any

import griffe


class OwnDefaults(griffe.Extension):
    """griffe gives all the names of an entry such as ``draws, seed`` the first one's type and default."""

    def on_object(self, *, obj: griffe.Object, **kwargs: Any) -> None:
        if obj.docstring is None or not isinstance(obj, griffe.Function | griffe.Class):
            return
        for section in obj.docstring.parsed:
            if isinstance(section, griffe.DocstringSectionParameters):
                for entry in section.value:
                    if entry.name in obj.parameters:
                        declared = obj.parameters[entry.name]
                        entry.annotation, entry.value = declared.annotation, declared.default
