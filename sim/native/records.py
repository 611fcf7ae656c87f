"""Objects that live in raw memory, so that Python and machine code share them.

Their methods are ordinary Python, in the subset that numba compiles. Within that subset:

- a field or an argument is a number, an `IntEnum`, an `Array`, or another record, perhaps None;
- a record is made in a `Memory`, its first argument, and lasts as long as that does;
- Python gets a new view of a record at each reading, so compare with `==` and never with `is`.
"""

import ctypes
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from ctypes import addressof, sizeof
from dataclasses import InitVar
from enum import IntEnum
from functools import cache, partial
from inspect import get_annotations
from itertools import repeat
from operator import attrgetter
from types import NoneType, UnionType
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    NamedTuple,
    NoReturn,
    Protocol,
    Self,
    TypeVar,
    dataclass_transform,
    get_args,
    get_origin,
)
from weakref import WeakValueDictionary

import numpy as np

WORD = 8
"""The bytes of an address."""
FIRST_BLOCK = 2**18
MOST_BLOCKS = 48
"""Each is twice the last, so memory ends before they do."""

FIRST_CAPACITY = 4
IS_INTERPRETED = os.environ.get("NUMBA_DISABLE_JIT", "0") != "0"
UNSET: Any = None
"""The default of an array that is given later, if at all."""
SELDOM_CALLED: set[Callable[..., Any]] = set()

Function = TypeVar("Function", bound=Callable[..., Any])
Number = TypeVar("Number", int, float)
NUMBERS: dict[type, Any] = {bool: ctypes.c_bool, int: ctypes.c_int64, float: ctypes.c_double}

_malloc = ctypes.PYFUNCTYPE(ctypes.c_size_t, ctypes.c_size_t)(("PyMem_RawMalloc", ctypes.pythonapi))
_free = ctypes.PYFUNCTYPE(None, ctypes.c_size_t)(("PyMem_RawFree", ctypes.pythonapi))
_laying_out = threading.Lock()


class Array(Protocol[Number]):
    """A field that is given a numpy array, and shares its memory. An index is checked only while
    the engine is interpreted."""

    def __getitem__(self, index: int, /) -> Number: ...

    def __setitem__(self, index: int, value: Number, /) -> None: ...


def allocate(size: int) -> int:
    if not (address := _malloc(size)):
        raise MemoryError
    return int(address)


class _Checked:
    def __init__(self, values: np.ndarray) -> None:
        self.values = values.ravel()

    def __getitem__(self, index: int) -> Any:
        return self.values.item(self._checked(index))

    def __setitem__(self, index: int, value: float) -> None:
        self.values[self._checked(index)] = value

    def _checked(self, index: int) -> int:
        if index < 0:
            raise IndexError(index)
        return index


_arrays: "WeakValueDictionary[int, np.ndarray]" = WeakValueDictionary()
"""While the engine is interpreted: by the address of a field, the array that it was given."""


def seldom(function: Function) -> Function:
    """Keep its machine code out of its callers, which stay small enough to go into theirs."""
    SELDOM_CALLED.add(function)
    return function


def words_at(address: int) -> Array[int]:
    return ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))


class Field(NamedTuple):
    name: str
    kind: Any
    """Its annotation, without any `| None`."""
    offset: int
    default: Any


class _Owner:
    """Every view of a record holds one, so its memory outlives them all."""

    def __init__(self) -> None:
        self.header = (ctypes.c_int64 * (len(Memory._blank) // WORD))()
        self.blocks = (ctypes.c_int64 * MOST_BLOCKS)()
        self.borrowed: dict[int, Any] = {}
        """The arrays, and the owners of other records, that its own point to."""
        self.free: Callable[[], object] = partial(deque, map(_free, filter(None, self.blocks)), 0)

    # A finaliser that runs any Python code swallows a Ctrl-C that arrives meanwhile.
    __del__ = property(attrgetter("free"))


if TYPE_CHECKING:

    @dataclass_transform(eq_default=False)
    class _Fields:
        _owner: Any

    class _Structure(_Fields):
        memory: InitVar["Memory"]

else:
    _Structure = ctypes.Structure


class Record(_Structure):
    """Declare fields as in a dataclass. Without an `__init__`, they are its further arguments."""

    fields: ClassVar[dict[str, Field]]
    _blank: ClassVar[bytes]
    """One that holds the defaults."""
    __slots__ = ("_owner",)

    def __new__(cls, memory: "Memory", *args: Any, **kwargs: Any) -> Self:
        address, owner = memory.take(len(cls._blank)), memory._owner
        ctypes.memmove(address, cls._blank, len(cls._blank))
        for each in (*args, *kwargs.values()):
            if isinstance(each, Record) and each._owner is not owner:
                owner.borrowed[id(each._owner)] = each._owner
        return cls.view(address, owner)

    if not TYPE_CHECKING:

        def __init__(self, memory, *args, **kwargs):
            for name, value in (*zip(self.fields, args, strict=False), *kwargs.items()):
                setattr(self, name, value)

    @classmethod
    def view(cls, address: int, owner: _Owner) -> Self:
        view: Self = cls.from_address(address)  # type: ignore[attr-defined]
        view._owner = owner
        return view

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and address_of(self) == address_of(other)

    def __hash__(self) -> int:
        return address_of(self)

    def __copy__(self, *_: Any) -> Self:
        """A copy would hold addresses that nothing keeps alive."""
        return self

    __deepcopy__ = __copy__

    def __reduce__(self) -> NoReturn:
        raise TypeError("A replay's orders and account cannot be pickled. Keep their numbers.")


address_of: Callable[[Any], int] = addressof


class Memory(Record):
    """It hands out space in order, and takes it all back at once."""

    blocks: Array[int]
    block_count: int
    start: int
    next: int
    end: int

    @classmethod
    def new(cls) -> "Memory":
        lay_out()
        owner = _Owner()
        memory = cls.view(addressof(owner.header), owner)
        memory.blocks = owner.blocks
        return memory

    def take(self, size: int) -> int:
        if self.next + size > self.end:
            self._grow(size)
        self.next += size
        return self.next - size

    def clear(self) -> None:
        """Every record in it is forgotten."""
        self.next = self.start

    @seldom
    def _grow(self, size: int) -> None:
        size = max(size, 2 * (self.end - self.start), FIRST_BLOCK)
        block = allocate(size)
        self.blocks[self.block_count] = block
        self.block_count += 1
        self.start, self.next, self.end = block, block, block + size


Item = TypeVar("Item", bound=Record)


class List(Record, Generic[Item]):
    """Of records. A loop over it sees those that it held when the loop began."""

    item: ClassVar[Any] = Record
    space: Memory
    items: Array[int]
    count: int
    capacity: int

    def __class_getitem__(cls, item: Any) -> Any:
        return cls if isinstance(item, TypeVar) else _list_of(item)

    def __init__(self, memory: Memory) -> None:
        self.space, self.capacity = memory, FIRST_CAPACITY
        self.items = words_at(memory.take(FIRST_CAPACITY * WORD))

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> Item:
        if not 0 <= index < self.count:
            raise IndexError(index)
        return self.item.view(self.items[index], self._owner)  # type: ignore[no-any-return]

    def __iter__(self) -> Iterator[Item]:
        addresses = (ctypes.c_int64 * self.count).from_address(self._items)  # type: ignore[attr-defined]
        return map(self.item.view, addresses[:], repeat(self._owner))

    def drain(self) -> Iterator[Item]:
        """Empty it, and loop over what it held. The loop may put each back, to filter it."""
        items, self.count = iter(self), 0
        return items

    def clear(self) -> None:
        self.count = 0

    def append(self, item: Item) -> None:
        if self.count == self.capacity:
            self._grow()
        self.items[self.count] = address_of(item)
        self.count += 1

    def pop(self) -> Item:
        last = self[self.count - 1]
        self.count -= 1
        return last

    def extend(self, others: Self) -> None:
        for each in others:
            self.append(each)

    def insert(self, place: int, item: Item) -> None:
        self.append(item)
        for index in range(self.count - 1, place, -1):
            self.items[index] = self.items[index - 1]
        self.items[place] = address_of(item)

    @seldom
    def _grow(self) -> None:
        self.capacity *= 2
        items = words_at(self.space.take(self.capacity * WORD))
        for index in range(self.count):
            items[index] = self.items[index]
        self.items = items


@cache
def _list_of(item: type[Record]) -> Any:
    if "fields" not in vars(List):
        _lay_out(List)
    return type(List)(f"List[{item.__name__}]", (List,), {"item": item})  # type: ignore[misc]


def record_classes() -> list[Any]:
    return [*Record.__subclasses__(), *List.__subclasses__()]


def lay_out() -> None:
    """It waits until a record is needed, since the classes name one another."""
    with _laying_out:
        for each in Record.__subclasses__():
            if "fields" not in vars(each):
                _lay_out(each)


def without_none(annotation: Any) -> Any:
    if isinstance(annotation, UnionType):
        [annotation] = set(get_args(annotation)) - {NoneType}
    return annotation


def c_type(kind: Any) -> Any:
    if isinstance(kind, type) and issubclass(kind, IntEnum):
        return ctypes.c_int8
    return NUMBERS.get(kind, ctypes.c_void_p)


def _lay_out(cls: Any) -> None:
    """A number is a field of ctypes' own. An address is one too, behind a property."""
    annotations = get_annotations(cls, eval_str=True).items()
    kinds = {name: without_none(each) for name, each in annotations if not _is_of_the_class(each)}
    defaults = {name: vars(cls).get(name) for name in kinds}
    raw = {name: f"_{name}" if c_type(kinds[name]) is ctypes.c_void_p else name for name in kinds}
    slots = sorted(((raw[name], c_type(kinds[name])) for name in kinds), key=_widest_first)
    cls._fields_ = slots
    cls.fields, blank = {}, cls.from_buffer_copy(bytes(sizeof(cls)))
    for name, kind in kinds.items():
        slot = getattr(cls, raw[name])
        cls.fields[name] = Field(name, kind, slot.offset, defaults[name])
        if raw[name] != name:
            pointer = _array_field if get_origin(kind) is Array else _record_field
            setattr(cls, name, pointer(slot, kind))
        elif defaults[name] is not None:
            setattr(blank, name, defaults[name])
    cls._blank = bytes(blank).ljust(-(-sizeof(cls) // WORD) * WORD, b"\0")


def _is_of_the_class(annotation: Any) -> bool:
    origin: Any = get_origin(annotation)
    return origin is ClassVar


def _widest_first(slot: tuple[str, Any]) -> int:
    return -sizeof(slot[1])


def _record_field(slot: Any, kind: Any) -> property:
    def read(record: Record) -> Record | None:
        address = slot.__get__(record)
        return kind.view(address, record._owner) if address else None

    def write(record: Record, other: Record | None) -> None:
        slot.__set__(record, None if other is None else address_of(other))

    return property(read, write)


def _array_field(slot: Any, kind: Any) -> property:
    [number] = get_args(kind)
    pointer, dtype = ctypes.POINTER(NUMBERS[number]), np.dtype(NUMBERS[number])

    def read(record: Record) -> Any:
        address, given = slot.__get__(record), _arrays.get(address_of(record) + slot.offset)
        if given is not None and given.ctypes.data == address:
            return _Checked(given)
        return ctypes.cast(address, pointer)

    def write(record: Record, values: Any) -> None:
        if isinstance(values, np.ndarray):
            values = np.ascontiguousarray(values, dtype)
            record._owner.borrowed[address_of(record) + slot.offset] = values
            slot.__set__(record, values.ctypes.data)
            if IS_INTERPRETED:
                _arrays[address_of(record) + slot.offset] = values
        else:
            slot.__set__(
                record, addressof(values if isinstance(values, ctypes.Array) else values.contents)
            )

    return property(read, write)


@cache
def dtype_of(cls: type[Record]) -> np.dtype:
    """Its numbers, as a row of a numpy table."""
    fields = [each for each in cls.fields.values() if c_type(each.kind) is not ctypes.c_void_p]
    return np.dtype(
        {
            "names": [each.name for each in fields],
            "formats": [c_type(each.kind) for each in fields],
            "offsets": [each.offset for each in fields],
            "itemsize": len(cls._blank),
        }
    )
