"""Names the stored fields of a class apart from its attributes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Layout(Generic[T]):
    def __init__(self, make: Callable[..., T], /, **attribute_by_stored_name: str) -> None:
        self._make, self._names = make, attribute_by_stored_name.items()

    def write(self, value: T) -> dict[str, Any]:
        return {stored: getattr(value, attribute) for stored, attribute in self._names}

    def read(self, data: Mapping[str, Any], **more: object) -> T:
        """`more` gives the attributes that need converting."""
        return self._make(**{**{attribute: data[stored] for stored, attribute in self._names}, **more})
