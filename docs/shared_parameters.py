"""A Griffe extension for numpydoc entries that describe several parameters, such as `task, classes, voting`."""

import griffe


class SharedParameters(griffe.Extension):
    """Give each parameter its own default and type. Griffe gives all of them those of the first."""

    def on_object(self, *, obj: griffe.Object, **kwargs: object) -> None:
        if not isinstance(obj, griffe.Function | griffe.Class) or obj.docstring is None:
            return
        for section in obj.docstring.parsed:
            if not isinstance(section, griffe.DocstringSectionParameters):
                continue
            for entry in section.value:
                parameter = obj.parameters[entry.name]
                entry.default = parameter.default
                if any(entry.annotation is other.annotation for other in obj.parameters):
                    entry.annotation = parameter.annotation
