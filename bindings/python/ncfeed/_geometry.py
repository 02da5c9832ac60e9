"""Where the points of a frame lie: coordinates, bounds, grid mappings and formula terms."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._escape import escape_controls
from ._records import Attribute, to_attributes


class GeometryVariable:
    """A variable of a `Geometry`, cut to match the frame.

    The dimensions that it shares with the frame come first, in the frame's order, with the frame's
    selections and flips. Its other dimensions follow whole. A step dimension is dropped.
    """

    def __init__(self, variable: _core.GeometryVariable) -> None:
        self._variable = variable

    @property
    def name(self) -> str:
        """`name` or `group/name`, in its file."""
        return self._variable.name()

    @property
    def attributes(self) -> Mapping[str, Attribute]:
        """The attributes, such as `units`."""
        return to_attributes(self._variable.attributes())

    @property
    def dimensions(self) -> tuple[str, ...]:
        """The names of the dimensions of `values`."""
        return tuple(self._variable.dimensions())

    @property
    def shape(self) -> tuple[int, ...]:
        """The lengths of those dimensions."""
        return tuple(self._variable.shape())

    @cached_property
    def values(self) -> NDArray[np.float64]:
        """The values, unpacked and with NaN for missing. The first use reads them from the file."""
        return np.frombuffer(self._variable.values(), np.float64).reshape(self.shape)

    @property
    def bounds(self) -> GeometryVariable | None:
        """The cells' bounds, if the file has them. A flip leaves the order of the vertices."""
        return wrap(self._variable.bounds())

    @property
    def formula_terms(self) -> dict[str, GeometryVariable]:
        """The variable of each term of a parametric vertical coordinate."""
        return {term: GeometryVariable(found) for term, found in self._variable.formula_terms()}

    def __repr__(self) -> str:
        return f"<ncfeed.GeometryVariable {escape_controls(self.name)}: {self.shape}>"


def wrap(variable: _core.GeometryVariable | None) -> GeometryVariable | None:
    return None if variable is None else GeometryVariable(variable)


class Geometry:
    """The variables that say where the points of one frame lie, from the file of that frame."""

    def __init__(self, geometry: _core.Geometry) -> None:
        self._geometry = geometry

    @property
    def coordinates(self) -> dict[str, GeometryVariable]:
        """The coordinates of the dimensions, and those that the `coordinates` attribute names."""
        return {found.name(): GeometryVariable(found) for found in self._geometry.coordinates()}

    @property
    def latitude(self) -> GeometryVariable | None:
        """The latitude of the points: 1-D on a regular grid, and 2-D on a curved one."""
        return wrap(self._geometry.latitude())

    @property
    def longitude(self) -> GeometryVariable | None:
        """As `latitude`."""
        return wrap(self._geometry.longitude())

    @property
    def grid_mappings(self) -> list[tuple[GeometryVariable, tuple[str, ...]]]:
        """Each variable that `grid_mapping` names, with any coordinates that are listed for it."""
        mappings = self._geometry.grid_mappings()
        return [(GeometryVariable(mapping), tuple(names)) for mapping, names in mappings]

    def variable(self, name: str) -> GeometryVariable:
        """Any variable of the file, such as a mask."""
        return GeometryVariable(self._geometry.variable(name))

    def __repr__(self) -> str:
        return f"<ncfeed.Geometry: {escape_controls(', '.join(self.coordinates))}>"
