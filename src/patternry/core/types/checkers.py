"""Types that let mypy and pyright follow an agent's settings. They do nothing at run time.

To mypy a field of a frozen dataclass reads as the very type that the constructor takes, unless that is a descriptor.
So what only a constructor should see has a `__get__`, on a base that is no protocol and so asks nothing of the value.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from types import GenericAlias
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

from patternry.core.types.hooks import RunInfo

__all__ = ["NO_OUTPUT", "Generic", "InstructionsFunction", "OutputType"]

T = TypeVar("T", covariant=True)

NO_OUTPUT: Any = None
"""From a plain None as the default, pyright would infer that the output is None."""

if TYPE_CHECKING:
    from typing import Generic

    from typing_extensions import TypeForm

    class _ReadsAs(Generic[T]):
        def __get__(self, agent: object, owner: object) -> T: ...

    class InstructionsFunction(_ReadsAs[str], Protocol):  # type: ignore[misc]
        def __call__(self, run: RunInfo, /) -> str | Awaitable[str]: ...

    class _Union(_ReadsAs[Any], Protocol[T]):  # type: ignore[misc]
        @property
        def __args__(self) -> tuple[T, ...]: ...

    OutputType: TypeAlias = type[T] | TypeForm[T] | _Union[T] | None

else:
    InstructionsFunction = Callable[[RunInfo], str | Awaitable[str]]
    OutputType = type[T] | None

    class Generic:
        """With the real one among an agent's bases, `class Mine(Generic[T], Agent)` would have no method order."""

        __class_getitem__ = classmethod(GenericAlias)
