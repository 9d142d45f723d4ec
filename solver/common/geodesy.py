"""Latitude and longitude as points on a sphere, where Euclidean distance is the chord."""

import numpy as np

from solver.common.errors import InvalidInputError

EARTH_RADIUS_KM = 6371.0088


def check_coordinates(degrees: np.ndarray, field: str) -> None:
    """Raise InvalidInputError unless each row of `degrees` is a latitude and a longitude."""
    if degrees.shape[1] != 2:
        reason = (
            t"{('metric', 'haversine'):option} needs 2 columns, latitude and longitude, "
            t"but {field:option} has {degrees.shape[1]}."
        )
        raise InvalidInputError("wrong_dimension", reason, field)
    if (out_of_range := np.abs(degrees, dtype=np.float64) > [90, 360]).any():
        row, column = np.argwhere(out_of_range)[0].tolist()
        raise InvalidInputError(
            "off_the_map",
            "The coordinate is out of range.",
            field,
            row=row,
            column=column,
            hint="Give latitude (−90 to 90) first, then longitude, in degrees.",
        )


def to_cartesian(degrees: np.ndarray) -> np.ndarray:
    """Convert (n, 2) latitudes and longitudes to (n, 3) km. Equal locations give equal rows."""
    degrees = degrees.astype(np.float64)
    latitude, longitude = np.radians(degrees[:, 0]), np.radians(degrees[:, 1] % 360)
    radius = np.where(np.abs(degrees[:, 0]) == 90, 0, np.cos(latitude))
    axes = [radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)]
    return EARTH_RADIUS_KM * np.column_stack(axes) + 0.0


def to_arc_length(chord: np.ndarray | float) -> np.ndarray:
    """Convert a chord to a great-circle distance, both in km."""
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.minimum(chord / (2 * EARTH_RADIUS_KM), 1))


def to_chord_length(arc: float) -> float:
    """Convert a great-circle distance to a chord, both in km."""
    return 2 * EARTH_RADIUS_KM * np.sin(min(arc / (2 * EARTH_RADIUS_KM), np.pi / 2))
