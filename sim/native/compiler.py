"""Teaches numba the records, and has it compile the whole engine as one piece of machine code.

`numba.njit` would optimise each function together with all that it calls, over and over, and each
process would have to start numba to load the result. Here each function is translated once, by its
annotations, and a record is a bare address. That takes some of numba's private modules, so its
version is pinned.
"""

import gc
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from enum import IntEnum
from functools import cache, partial
from inspect import Parameter, Signature, isfunction, signature
from types import ModuleType, NoneType
from typing import Any, Self, TypeVar, get_args, get_origin, get_type_hints

from llvmlite import binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.imputils import RefType, iternext_impl, lower_constant
from numba.core.registry import cpu_target
from numba.core.typeconv import Conversion
from numba.core.typing import templates
from numba.extending import (
    lower_builtin,
    lower_cast,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)
from numba.np.numpy_support import from_dtype
from numpy import dtype

from foretest.sim.native import records
from foretest.sim.native.library import Entry, target_machine
from foretest.sim.native.records import Array, List, Memory, Record, c_type, without_none

ADDRESS, INTEGER = cgutils.voidptr_t, ir.IntType(64)
Function = Callable[..., Any]

_methods: dict[Function, type[Record]] = {}
"""With the class of each."""
_called: list[Function] = []
"""It grows as the functions in it are translated."""


def machine_code(modules: Sequence[ModuleType]) -> bytes:
    """An object file that holds their entries."""
    entries = _entries(*modules)
    _called[:] = [each.function for each in entries]
    with global_compiler_lock, _without_collecting_garbage():
        library = _Library(cpu_target.target_context.codegen(), "engine")
        translated = {function: _translate(function, library) for function in _called}
        library.add_ir_module(_joints(library, translated, entries))
    return library.optimised({each.symbol for each in entries})


@cache  # numba cannot be taught twice, as it would be after an interruption
def _entries(*modules: ModuleType) -> list[Entry]:
    records.lay_out()
    for cls in records.record_classes():
        _declare_constructor(cls)
    return [each for module in modules for each in _declare(module)]


@contextmanager
def _without_collecting_garbage() -> Iterator[None]:
    """numba makes a great many objects, and Python would look through them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


# Types


class Reference(types.Type):
    """The address of a record, or of none."""

    def __init__(self, cls: type[Record]) -> None:
        self.cls: Any = cls
        super().__init__(f"{cls.__module__}.{cls.__qualname__}")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if other == types.none else None


class Loop(types.SimpleIteratorType):
    """Over a `List`."""

    def __init__(self, item: Reference) -> None:
        super().__init__(f"Loop({item})", item)


register_model(Reference)(models.OpaqueModel)


@register_model(Loop)
class _LoopModel(models.StructModel):
    def __init__(self, manager: Any, loop: Loop) -> None:
        items, index = types.CPointer(loop.yield_type), types.EphemeralPointer(types.int64)
        super().__init__(manager, loop, [("items", items), ("count", types.int64), ("at", index)])


def _type_of(annotation: Any, owner: Any = None) -> Any:
    """`owner` is the class whose method has that annotation."""
    kind = without_none(annotation)
    if kind is Self or isinstance(kind, TypeVar):
        return Reference(owner if kind is Self else owner.item)
    if get_origin(kind) is Array:
        return types.CPointer(_type_of(*get_args(kind)))
    if get_origin(kind) is Iterator:
        return Loop(Reference(owner.item))
    if kind is NoneType:
        return types.none
    if issubclass(kind, Record):
        return Reference(kind)
    if issubclass(kind, tuple):
        return types.BaseTuple.from_types(list(map(_type_of, get_type_hints(kind).values())), kind)
    return types.int64 if issubclass(kind, IntEnum) else from_dtype(dtype(c_type(kind)))


@cache
def _signature(function: Function, owner: Any = None) -> Any:
    owner = owner or _methods.get(function)
    hints, given = get_type_hints(function), signature(function)
    arguments = [_type_of(hints.get(name, Self), owner) for name in given.parameters]
    return _type_of(hints["return"], owner)(*arguments).replace(pysig=given)


def _template(key: Any, typed: Callable[[], Any]) -> Any:
    """For calls that have one signature, whatever they are given."""

    def generic(template: Any, args: Any, kwargs: Any) -> Any:
        own = typed()
        wanted = dict(zip(own.pysig.parameters, own.args, strict=True))
        given = own.pysig.bind(*args, **kwargs).arguments
        fits = all(template.context.can_convert(given[name], wanted[name]) for name in given)
        return own if fits else None

    return type("Call", (templates.AbstractTemplate,), {"key": key, "generic": generic})


# Functions, methods and constructors


def _declare(module: ModuleType) -> Iterator[Entry]:
    """Let compiled code call whatever the module defines. Yield its entries."""
    for value in vars(module).values():
        is_class = isinstance(value, type) and issubclass(value, Record)
        for member in vars(value).values() if is_class else [value]:
            function = _function_in(member)
            if not function or function.__module__ != module.__name__ or function in _BUILT_IN:
                continue
            if is_class:
                _methods[function] = value
            else:
                typed = _template(function, partial(_signature, function))
                templates.infer_global(member, types.Function(typed))
            lower_builtin(function, types.VarArg(types.Any))(partial(_lower_call, function))
            if isinstance(member, Entry):
                yield member


def _function_in(member: Any) -> Function | None:
    if isinstance(member, Entry):
        return member.function
    return member.fget if isinstance(member, property) else member if isfunction(member) else None


def _symbol(function: Function) -> str:
    return f"{function.__module__}:{function.__qualname__}"


def _declared(context: Any, module: Any, function: Function, name: str) -> Any:
    own = _signature(function)
    prototype = context.call_conv.get_function_type(own.return_type, own.args)
    return cgutils.get_or_insert_function(module, prototype, name)


def _call(context: Any, builder: Any, function: Function, args: Sequence[Any]) -> Any:
    """Its status and its result."""
    if function not in _called:
        _called.append(function)
    own, callee = (
        _signature(function),
        _declared(context, builder.module, function, _symbol(function)),
    )
    return context.call_conv.call_function(builder, callee, own.return_type, own.args, args)


def _lower_call(function: Function, context: Any, builder: Any, _: Any, args: Any) -> Any:
    status, result = _call(context, builder, function, args)
    with cgutils.if_unlikely(builder, status.is_error):
        context.call_conv.return_status_propagate(builder, status)
    return result


def _declare_constructor(cls: Any) -> None:
    has_init = cls.__init__ is not Record.__init__
    init: Any = _function_in(cls.__init__)

    def typed() -> Any:
        if has_init:
            method = _signature(init, cls).as_method()
            return Reference(cls)(*method.args).replace(pysig=method.pysig)
        fields = [records.Field("memory", Memory, 0, None), *cls.fields.values()]
        kind = Parameter.POSITIONAL_OR_KEYWORD
        given = Signature([Parameter(each.name, kind, default=each.default) for each in fields])
        return Reference(cls)(*(_type_of(each.kind) for each in fields)).replace(pysig=given)

    @lower_builtin(cls, types.VarArg(types.Any))
    def construct(context: Any, builder: Any, _: Any, args: Any) -> Any:
        size = INTEGER(len(cls._blank))
        address = _lower_call(Memory.take, context, builder, None, [args[0], size])
        record = builder.inttoptr(address, ADDRESS)
        if has_init:
            blank = context.insert_const_bytes(builder.module, cls._blank)
            cgutils.raw_memcpy(builder, record, blank, size, 1)
            _lower_call(init, context, builder, None, [record, *args])
        else:
            for field, value in zip(cls.fields.values(), args[1:], strict=True):
                _store(context, builder, record, field, value)
        return record

    templates.infer_global(cls, types.Function(_template(cls, typed)))


# Fields and properties


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):
    key = Reference

    def generic_resolve(self, record: Reference, name: str) -> Any:
        if field := record.cls.fields.get(name):
            return _type_of(field.kind)
        member = getattr(record.cls, name)
        own = _signature(function := _function_in(member), record.cls)
        if isinstance(member, property):
            return own.return_type
        return types.BoundFunction(_template(function, own.as_method), record)


def _slot(context: Any, builder: Any, record: Any, field: records.Field) -> tuple[Any, Any]:
    """Where the field is, and the type that is stored there. An enum takes one byte."""
    is_enum = isinstance(field.kind, type) and issubclass(field.kind, IntEnum)
    stored = types.int8 if is_enum else _type_of(field.kind)
    place = builder.gep(record, [INTEGER(field.offset)], inbounds=True)
    return builder.bitcast(place, context.get_data_type(stored).as_pointer()), stored


def _load(context: Any, builder: Any, record: Any, field: records.Field) -> Any:
    place, stored = _slot(context, builder, record, field)
    value = context.unpack_value(builder, stored, place)
    return context.cast(builder, value, stored, _type_of(field.kind))


def _store(context: Any, builder: Any, record: Any, field: records.Field, value: Any) -> None:
    place, stored = _slot(context, builder, record, field)
    value = context.cast(builder, value, _type_of(field.kind), stored)
    context.pack_value(builder, stored, value, place)


@lower_getattr_generic(Reference)
def _get(context: Any, builder: Any, kind: Reference, record: Any, name: str) -> Any:
    if field := kind.cls.fields.get(name):
        return _load(context, builder, record, field)
    return _lower_call(getattr(kind.cls, name).fget, context, builder, None, [record])


@lower_setattr_generic(Reference)
def _set(context: Any, builder: Any, call: Any, args: Any, name: str) -> None:
    field = call.args[0].cls.fields[name]
    value = context.cast(builder, args[1], call.args[1], _type_of(field.kind))
    _store(context, builder, args[0], field, value)


@lower_cast(types.NoneType, Reference)
@lower_constant(Reference)
def _null(*_: Any) -> Any:
    return ADDRESS(None)


# Operators, and what `records` does through ctypes


def _built_in(function: Any, arguments: Sequence[Any], result: Any) -> Callable[[Function], None]:
    """`result` is a type, or a function that finds one from the first argument's."""

    def typer(*given: Any) -> Any:
        if len(given) == len(arguments) and all(map(isinstance, given, arguments)):
            return result(given[0]) if isfunction(result) else result
        return None

    def register(lower: Function) -> None:
        fixed = (lambda a: typer(a)) if len(arguments) == 1 else (lambda a, b: typer(a, b))
        type_callable(function)(lambda context: fixed)
        lower_builtin(function, *arguments)(lower)

    return register


def _item(items: Reference) -> Reference:
    return Reference(items.cls.item)


@_built_in(len, [Reference], types.int64)
def _length(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return _load(context, builder, args[0], List.fields["count"])


def _truth(context: Any, builder: Any, call: Any, args: Any) -> Any:
    truth = cgutils.alloca_once_value(builder, cgutils.is_not_null(builder, args[0]))
    if issubclass(call.args[0].cls, List):
        with builder.if_then(builder.load(truth)):
            count = _load(context, builder, args[0], List.fields["count"])
            builder.store(cgutils.is_not_null(builder, count), truth)
    return builder.load(truth)


def _items(context: Any, builder: Any, items: Any) -> Any:
    words = _load(context, builder, items, List.fields["items"])
    return builder.bitcast(words, ADDRESS.as_pointer())


@_built_in(operator.getitem, [Reference, types.Integer], _item)
def _item_at(context: Any, builder: Any, _: Any, args: Any) -> Any:
    return builder.load(builder.gep(_items(context, builder, args[0]), [args[1]]))


def _start_loop(context: Any, builder: Any, call: Any, args: Any) -> Any:
    loop = context.make_helper(builder, call.return_type)
    loop.items = _items(context, builder, args[0])
    loop.count = _load(context, builder, args[0], List.fields["count"])
    loop.at = cgutils.alloca_once_value(builder, INTEGER(0))
    return loop._getvalue()


@lower_builtin(List.drain, Reference)
def _drain(context: Any, builder: Any, call: Any, args: Any) -> Any:
    loop = _start_loop(context, builder, call, args)
    _store(context, builder, args[0], List.fields["count"], INTEGER(0))
    return loop


@lower_builtin("iternext", Loop)
@iternext_impl(RefType.UNTRACKED)
def _step(context: Any, builder: Any, call: Any, args: Any, result: Any) -> None:
    loop = context.make_helper(builder, call.args[0], args[0])
    index = builder.load(loop.at)
    result.set_valid(goes_on := builder.icmp_signed("<", index, loop.count))
    with builder.if_then(goes_on):
        result.yield_(builder.load(builder.gep(loop.items, [index])))
        builder.store(builder.add(index, INTEGER(1)), loop.at)


@_built_in(records.allocate, [types.Integer], types.int64)
def _allocate(context: Any, builder: Any, _: Any, args: Any) -> Any:
    prototype = ir.FunctionType(ADDRESS, [INTEGER])
    malloc = cgutils.get_or_insert_function(builder.module, prototype, "PyMem_RawMalloc")
    address = builder.call(malloc, args)
    with cgutils.if_unlikely(builder, cgutils.is_null(builder, address)):
        context.call_conv.return_user_exc(builder, MemoryError)
    return builder.ptrtoint(address, INTEGER)


_built_in("getiter", [Reference], lambda items: Loop(_item(items)))(_start_loop)
_built_in(bool, [Reference], types.boolean)(_truth)
_built_in(operator.not_, [Reference], types.boolean)(
    lambda context, builder, call, args: builder.not_(_truth(context, builder, call, args))
)
_built_in(operator.eq, [Reference, Reference], types.boolean)(
    lambda context, builder, call, args: builder.icmp_unsigned("==", *args)
)
_built_in(operator.ne, [Reference, Reference], types.boolean)(
    lambda context, builder, call, args: builder.icmp_unsigned("!=", *args)
)
_built_in(records.address_of, [Reference], types.int64)(
    lambda context, builder, call, args: builder.ptrtoint(args[0], INTEGER)
)
_built_in(records.words_at, [types.Integer], types.CPointer(types.int64))(
    lambda context, builder, call, args: builder.inttoptr(args[0], INTEGER.as_pointer())
)
_BUILT_IN = (List.drain, records.allocate, records.words_at)


# Translating and linking


class _Library(JITCodeLibrary):
    """It only collects numba's translations, so that they are optimised once, together."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self._modules: list[Any] = []
        self._helpers: set[Any] = set()

    def add_llvm_module(self, module: Any) -> None:
        self._modules.append(module)

    def add_linking_library(self, library: Any) -> None:
        """One of numba's own functions, such as `min`."""
        if library not in self._helpers:
            self._helpers.add(library)
            self._modules.append(library._get_module_for_linking().clone())

    def optimised(self, exported: set[str]) -> bytes:
        machine = target_machine()
        whole, *others = sorted(self._modules, key=_is_helper)
        for module in others:
            whole.link_in(module)
        for each in (*whole.functions, *whole.global_variables):
            if not each.is_declaration and each.name not in exported:
                each.linkage = "internal"
        options = llvm.create_pipeline_tuning_options(speed_level=2)
        options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(whole, passes)
        return bytes(machine.emit_object(whole))


def _is_helper(module: Any) -> bool:
    """They are linked last, as the linker drops whatever in them is not yet called."""
    return any(each.linkage == llvm.Linkage.linkonce_odr for each in module.functions)


class _Passes(compiler.CompilerBase):
    """numba's others serve arrays, closures and reference counts, of which there are none."""

    def define_pipelines(self) -> list[PassManager]:
        passes = PassManager("engine")
        for each in (
            *(untyped_passes.TranslateByteCode, untyped_passes.FixupArgs),
            *(untyped_passes.IRProcessing, typed_passes.NopythonTypeInference),
            *(typed_passes.NativeLowering, typed_passes.NoPythonBackend),
        ):
            passes.add_pass(each)
        passes.finalize()
        return [passes]


def _translate(function: Function, library: _Library) -> str:
    """Return the name that numba gave it."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"
    own, contexts = _signature(function), (cpu_target.typing_context, cpu_target.target_context)
    result = compiler.compile_extra(
        *contexts, function, own.args, own.return_type, flags, {}, library, _Passes
    )
    return str(result.fndesc.mangled_name)


def _joints(library: _Library, translated: dict[Function, str], entries: list[Entry]) -> Any:
    """Lead each call to its translation, and give Python a C function for each entry."""
    context, module = cpu_target.target_context, library.create_ir_module("joints")
    for function, name in translated.items():
        joint = _declared(context, module, function, _symbol(function))
        for hint in ("noinline", "cold") if function in records.SELDOM_CALLED else ["alwaysinline"]:
            joint.attributes.add(hint)
        builder = ir.IRBuilder(joint.append_basic_block())
        builder.ret(builder.call(_declared(context, module, function, name), joint.args))
    for each in entries:
        _export(context, module, each)
    return module


def _export(context: Any, module: Any, entry: Entry) -> None:
    """It refuses None where a record is needed. Running out of memory is its one other error."""
    own, hints = _signature(entry.function), get_type_hints(entry.function)
    result, *arguments = map(context.get_argument_type, (own.return_type, *own.args))
    function = ir.Function(module, ir.FunctionType(result, arguments), entry.symbol)
    builder = ir.IRBuilder(function.append_basic_block())

    def raise_if(condition: Any, setter: str) -> None:
        with cgutils.if_unlikely(builder, condition):
            prototype = ir.FunctionType(ir.VoidType(), [])
            builder.call(cgutils.get_or_insert_function(module, prototype, setter), [])
            builder.ret(result(None))

    for name, kind, value in zip(own.pysig.parameters, own.args, function.args, strict=True):
        if isinstance(kind, Reference) and NoneType not in get_args(hints.get(name)):
            raise_if(cgutils.is_null(builder, value), "PyErr_BadArgument")
    given = map(partial(_from_c, context, builder), own.args, function.args)
    status, value = _call(context, builder, entry.function, list(given))
    raise_if(status.is_error, "PyErr_NoMemory")
    builder.ret(context.data_model_manager[own.return_type].as_argument(builder, value))


def _from_c(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return context.data_model_manager[kind].from_argument(builder, value)
