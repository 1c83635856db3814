"""Host code as a shared library, loaded in this process. It has a CUDA runtime of its own, on the same context."""

from __future__ import annotations

import ctypes
import functools
import re
import signal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from workbench import worker
from workbench.compiler import host, symbols
from workbench.compiler.host import Function, HostCode
from workbench.errors import DeviceFault
from workbench.runtime import host_results
from workbench.runtime.backends.cuda import driver
from workbench.runtime.backends.cuda.cards import Card
from workbench.runtime.backends.cuda.loaded import ParameterTable, Variables
from workbench.runtime.interop import streams
from workbench.runtime.job import Program

_RETURNED, _THREW, _EXITED, _SIGNALLED, _CUDA_ERROR = range(5)
_PRINTING = re.compile(r"(__)?v?f?printf(_chk)?|f?puts|putchar|fwrite|_ZSt4c(out|err)")
_WRAPPED = ("exit", "abort", "__assert_fail", "__cudaRegisterVar")
_WAITS = ("cudaDeviceSynchronize", "cudaStreamSynchronize")
_QUEUEING = re.compile(r"(__)?cuda(Launch|Mem|Malloc|Free|Event|Stream|Graph)")
# The host can see the device's work without a CUDA call, or has streams that the default one does not wait for.
_NEEDS_ITS_WAITS = re.compile(
    r"Managed|cuda(Malloc)?Host|cudaMemcpy\w*Async|cudaStreamCreateWith|Callback|HostFunc|^cu(Mem|Stream|Launch)"
    r"|StreamFromPool|pin_memory|_pt[sd][sz]$"
)
_MOST_LIBRARIES = 64  # In a worker. None is ever unloaded, since its runtime would take the context along.


class _Results(ctypes.Structure):
    _fields_ = (
        ("shared", ctypes.c_uint64),
        ("size", ctypes.c_uint64),
        ("data", ctypes.c_char * host_results.MOST_BYTES),
    )


def link(code: HostCode) -> bytes:
    deferring = any(map(_WAITS.__contains__, code.imports)) and not any(map(_NEEDS_ITS_WAITS.search, code.imports))
    queueing = [name for name in code.imports if deferring and _QUEUEING.match(name) and name not in _WAITS]
    guard = f"#define MAY_PUT_OFF_WAITS {deferring:d}\n" + Path(__file__).with_name("host_guard.cpp").read_text()
    sources = {"host_guard.cpp": guard + "".join(f"AFTER_THE_WAIT({name})\n" for name in queueing)}
    linker = ",".join(["-Bsymbolic", "--no-undefined", *(f"--wrap={each}" for each in (*_WRAPPED, *_WAITS, *queueing))])
    return host.link(code, sources, ["--shared", f"--linker-options={linker}"], host.nvidia_libraries(code))


class Library:
    def __init__(self, code: HostCode, binary: bytes) -> None:
        if code.libraries:
            import torch

            torch.cuda.init()
        with tempfile.NamedTemporaryFile(prefix=f"workbench-{code.build.key[:16]}-", suffix=".so") as file:
            file.write(binary)
            file.flush()
            self._library = ctypes.CDLL(file.name)
        self._call = self._library.workbench_guarded_call
        self._call.argtypes = [ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int, ctypes.c_void_p]
        self._variables: dict[tuple[int, str], Variables] = {}
        self.kernels_print = "vprintf" in code.build.ptx
        self.prints = self.kernels_print or any(map(_PRINTING.fullmatch, code.imports))

    def variables(self, program: Program, card: Card) -> Variables:
        """This library's copies of the program's variables."""
        if (key := (card.index, program.build.key)) not in self._variables:
            find, address = self._library.workbench_variable, ctypes.c_void_p()
            find.restype, found = ctypes.c_char_p, {}
            for number in range(sys.maxsize if program.variables else 0):
                if not (symbol := find(number, ctypes.byref(address))):
                    break
                found[symbols.demangle(symbol.decode())] = address.value
            places = {each.symbol: (at, each.size) for each in program.variables if (at := found.get(each.name))}
            self._variables[key] = Variables(card, places)
        return self._variables[key]

    def caller(
        self, function: Function, slots: Sequence[bytes | bytearray], card: Card, shared: bool = False
    ) -> Caller:
        aligned = [slot + bytes(-len(slot) % 16) for slot in slots]
        return Caller(self._call, function, ParameterTable.holding(aligned), card, shared)


class Caller:
    """One call, which can be made again. With `shared`, tensors are returned where they are."""

    def __init__(self, call: Any, function: Function, table: ParameterTable, card: Card, shared: bool) -> None:
        self._function, self._table, self._card = function, table, card
        self._results, self._detail = _Results(shared), ctypes.c_int()
        self._call = functools.partial(call, function.number, table.address, ctypes.byref(self._results))

    def __call__(self, guarded: bool = False) -> None:
        if ending := self._call(guarded, ctypes.byref(self._detail)):
            self._fail(ending, self._detail.value)

    def _fail(self, ending: int, detail: int) -> None:
        name = self._function.name
        driver.call("cuStreamSynchronize", 0)  # A kernel's fault is the cause of whatever followed.
        if ending == _THREW:
            self.returned(threw=True)
        if ending == _CUDA_ERROR:
            from cuda.bindings import runtime

            said = runtime.cudaGetErrorString(runtime.cudaError_t(detail))[1].decode()
            cause = f"{name}() left a CUDA call or a launch that failed with '{said}'."
        elif ending == _EXITED and self._function.number == host.MAIN and not detail:
            return
        else:
            worker.retire()  # It may have been holding a lock.
            cause = host_results.ending(self._function, detail if ending == _EXITED else -detail)
            if (ending, detail) == (_SIGNALLED, signal.SIGSEGV):
                cause += " Its arrays are in device memory, which only kernels can read."
        raise DeviceFault(f'{cause} With device="sim" the message has the line.')

    def returned(self, threw: bool = False) -> Any:
        size = self._results.size
        data = ctypes.string_at(ctypes.addressof(self._results) + 16, min(size, host_results.MOST_BYTES))
        return host_results.read(
            self._function, threw, size, data, functools.partial(streams.download, self._card.index, [0])
        )


_libraries: dict[str, Library] = {}


def load(code: HostCode, binary: bytes) -> Library:
    """The card must be current."""
    if code.build.key not in _libraries:
        _libraries.setdefault(code.build.key, Library(code, binary))
        if len(_libraries) > _MOST_LIBRARIES:
            worker.retire()
    return _libraries[code.build.key]
