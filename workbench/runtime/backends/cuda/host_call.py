"""A host function called in this process, on device arrays. It waits only for what its kernels print."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Collection, Sequence
from typing import Any

from workbench import worker
from workbench.compiler.host import Function, HostCode, Kind
from workbench.compiler.model import Parameter
from workbench.imported import is_instance
from workbench.runtime import host_results
from workbench.runtime.backends.cuda import driver, host_library
from workbench.runtime.backends.cuda.cards import Card
from workbench.runtime.backends.cuda.loaded import on_card
from workbench.runtime.binding.arguments import Binding, Reference
from workbench.runtime.binding.repeated import code_of
from workbench.runtime.interop import streams
from workbench.runtime.relocations import tensor

Packer = Callable[[Any], bytes | None]  # None is for a value that must be checked in full.


class ResidentCall:
    def __init__(self, card: Card, code: HostCode, binary: bytes, function: Function, binding: Binding) -> None:
        self._card, self._function = card, function
        with on_card(card, function.name):
            self._library = host_library.load(code, binary)
        arrays = {each.slot: each for each in binding.references}
        given = zip(binding.parameters, function.kinds, binding.values, strict=True)
        self._packers = [_packer(*each, arrays.get(slot)) for slot, each in enumerate(given)]

    def __call__(self, binding: Binding) -> Any:
        slots, foreign = [bytearray(slot) for slot in binding.slots], set()
        for each in binding.references:
            view, relocation = each.view, each.relocation
            each.check_alignment(view.address)
            if isinstance(relocation, tensor.Tensor) and is_instance(view.owner, "torch", "Tensor"):
                data = tensor.borrowed(view.owner)
            else:
                data = relocation.encode(view.address, view)
                if view.stream and Kind.STREAM not in self._function.kinds:  # The function cannot know of it.
                    foreign.add(view.stream)
            slots[each.slot][each.at : each.at + len(data)] = data
        return self.run(slots, foreign)

    def packed(self, arguments: Sequence[Any]) -> list[bytes] | None:
        if len(arguments) != len(self._packers):
            return None
        try:
            slots = [data for pack, value in zip(self._packers, arguments, strict=True) if (data := pack(value))]
        except (struct.error, OverflowError):
            return None
        return slots if len(slots) == len(arguments) else None

    def run(self, slots: Sequence[bytes | bytearray], foreign: Collection[int] = ()) -> Any:
        library = self._library
        with on_card(self._card, self._function.name):
            caller = library.caller(self._function, slots, self._card, shared=True)
            if foreign:
                streams.order(foreign, [0])
            if library.prints:
                self._printing(caller)
            else:
                caller(guarded=True)
            if foreign:
                streams.order([0], foreign)
            return host_results.plain(caller.returned())

    def _printing(self, caller: host_library.Caller) -> None:
        try:
            with worker.captured() as output:
                caller(guarded=True)
                if self._library.kernels_print:
                    driver.call("cuCtxSynchronize")
        finally:
            sys.stdout.write(output.getvalue())


def _packer(parameter: Parameter, kind: Kind, like: Any, array: Reference | None) -> Packer:
    if array is None:
        code = code_of(parameter) if kind is Kind.VALUE and type(like) in (int, float, bool) else ""
        fits = code and (code != "?" or type(like) is bool)
        pack = struct.Struct(f"<{code}").pack
        number = type(like)
        return lambda value: pack(value) if fits and type(value) is number else None
    view, owner = array.view, type(array.view.owner)
    if kind is Kind.POINTER and view.owner is like:
        read, stream_of = view.library.address_reader(view, "dense"), view.library.stream_reader()
        device, mask = view.device or 0, array.alignment - 1

        def pointer(value: Any) -> bytes | None:
            if read is None or type(value) is not owner or (address := read(value)) is None or address & mask:
                return None
            return None if stream_of(device) else address.to_bytes(8, "little")

        return pointer
    if isinstance(array.relocation, tensor.Tensor) and is_instance(view.owner, "torch", "Tensor"):
        place = view.owner.device
        return lambda value: tensor.borrowed(value) if type(value) is owner and value.device == place else None
    return lambda value: None
