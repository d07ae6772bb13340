"""Names the stored fields of a class apart from its attributes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Layout(Generic[T]):
    def __init__(self, make: Callable[..., T], same: str, /, **attribute_by_stored_name: str) -> None:
        """`same` lists the fields that are stored under the names of their attributes."""
        self._make, self._names = make, [*((name, name) for name in same.split()), *attribute_by_stored_name.items()]

    def write(self, value: T) -> dict[str, Any]:
        return {stored: getattr(value, attribute) for stored, attribute in self._names}

    def read(self, data: Mapping[str, Any], **more: object) -> T:
        """Makes a value of its stored form. `more` gives the attributes that need converting."""
        return self._make(**{**{attribute: data[stored] for stored, attribute in self._names}, **more})
