"""Turns a function's text into machine code for this processor, by llvmlite, and calls it."""

import ctypes
import weakref
from array import array
from collections.abc import Sequence
from functools import cache, cached_property
from threading import Thread
from typing import Any

import numpy as np

from probgraph.extras import require
from probgraph.graph import collector_paused
from probgraph.native.ir import DType, NoNativeForm

# The bytes with which every Python object begins.
OBJECT_HEAD = object.__basicsize__
_OLDEST_LLVMLITE = (0, 45)
# The doubles in a vector register, given a feature. Every 64-bit processor has room for two.
_WIDTHS = {"avx512f": 8, "avx": 4}
# What machine code may call in order to hand a step back to Python.
_PYTHON_API = ("PyObject_CallNoArgs", "Py_DecRef")


@cache
@collector_paused()  # The import makes enough objects to set off a full collection.
def binding() -> Any:
    """LLVM, ready for use. Raises ImportError, or OSError if the system forbids generated code."""
    version = require("llvmlite", "native").__version__
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_LLVMLITE:
        raise ImportError(
            f"Native code needs a later llvmlite than {version}. "
            'Run `pip install "probgraph[native]"`.'
        )
    llvm = require("llvmlite.binding", "native")
    llvm.check_jit_execution()
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    for name in _PYTHON_API:
        llvm.add_symbol(name, ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value)
    return llvm


@cache
def _features() -> Any:
    try:
        return binding().get_host_cpu_features()
    except RuntimeError:  # LLVM cannot list them on every system. The name implies them.
        return binding().FeatureMap()


def vector_width() -> int:
    """How many doubles one of this processor's vector registers holds."""
    return max((width for name, width in _WIDTHS.items() if _features().get(name)), default=2)


class Code:
    """A function in machine code, which is freed with this object.

    Unless it `calls_python`, it releases the interpreter's lock while it runs.
    """

    def __init__(self, text: str, calls_python: bool = False) -> None:
        llvm = binding()
        target = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            llvm.get_host_cpu_name(), _features().flatten(), opt=1, jit=True
        )
        # The global context would keep every constant that it has seen.
        context = llvm.create_context()
        module = llvm.parse_assembly(text, context)
        module.triple, module.data_layout = target.triple, str(target.target_data)
        module.verify()
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.run(module, llvm.create_pass_builder(target, llvm.create_pipeline_tuning_options()))
        self._engine = llvm.create_mcjit_compiler(module, target)
        weakref.finalize(self, _close, self._engine, context).atexit = False
        self._prototype = ctypes.PYFUNCTYPE if calls_python else ctypes.CFUNCTYPE

    def start(self) -> None:
        """Generate the instructions on another thread, while the caller prepares its data."""
        Thread(target=lambda: self._run, name="probgraph").start()

    @cached_property
    def _run(self) -> Any:
        # This generates them if nobody has. llvmlite lets one thread in at a time.
        address = self._engine.get_function_address("run")
        return self._prototype(ctypes.c_int64, ctypes.c_char_p)(address)

    def __call__(self, table: Sequence[int]) -> bool:
        """Run on a table of sizes and addresses. Gives False if the function gave up."""
        return not self._run(array("q", table).tobytes())


def _close(*objects: Any) -> None:
    for each in objects:
        each.close()


class _Ufunc(ctypes.Structure):
    """The first fields of `PyUFuncObject`, in NumPy's C API."""

    _fields_ = (
        ("head", ctypes.c_char * OBJECT_HEAD),
        ("counts", ctypes.c_int * 4),
        ("functions", ctypes.POINTER(ctypes.c_size_t)),
        ("data", ctypes.POINTER(ctypes.c_size_t)),
    )


def inner_loop(ufunc: np.ufunc, dtypes: Sequence[DType]) -> tuple[int, int]:
    """The addresses of a ufunc's C function for some dtypes, and of that function's data."""
    fields = _Ufunc.from_address(id(ufunc))
    signature = f"{''.join(x.char for x in dtypes[:-1])}->{dtypes[-1].char}"
    if signature not in ufunc.types or not fields.functions:
        raise NoNativeForm
    at = ufunc.types.index(signature)
    if not fields.functions[at]:
        raise NoNativeForm
    return fields.functions[at], fields.data[at] if fields.data else 0
