"""The ids by which streams name SEDA models, and the names by which users do."""

import os

from segcodec.codec.video.paths import StrPath

SHIPPED = {1: "seda-light", 2: "seda-strong"}  # by the id that streams give
FIRST_CUSTOM_ID = 1 << 32


def model_name(number: int) -> str:
    return (
        f"{number - FIRST_CUSTOM_ID:08x}" if number >= FIRST_CUSTOM_ID else SHIPPED.get(number, str(number))
    )


def shipped_id(model: StrPath) -> int | None:
    """The id of the shipped model that a user means, if any. A file of the same name comes first."""
    if not isinstance(model, str) or (os.path.exists(model) and not os.path.isdir(model)):
        return None
    return next((number for number, name in SHIPPED.items() if name in (model, f"seda-{model}")), None)
