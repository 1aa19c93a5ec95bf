"""The ids by which streams name SEDA models."""

SHIPPED = {1: "seda-light", 2: "seda-strong"}  # by the id that streams give
FIRST_CUSTOM_ID = 1 << 32


def model_name(number: int) -> str:
    return (
        f"{number - FIRST_CUSTOM_ID:08x}" if number >= FIRST_CUSTOM_ID else SHIPPED.get(number, str(number))
    )
