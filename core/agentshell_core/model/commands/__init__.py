"""Declares all that a client can ask of the engine. A command is plain data, and gets one reply or one error.

Each module here has a namesake in `engine/handlers` that carries its commands out.
"""

from typing import Any, Generic, TypeVar, get_args

from msgspec import Struct

Reply = TypeVar("Reply")


class Command(Struct, Generic[Reply], frozen=True, tag=True):
    """Every command derives from this. The type in brackets is that of its reply."""

    @classmethod
    def reply_type(cls) -> Any:
        return get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]
