"""A source with `main()`, built by nvcc into an executable."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from workbench.compiler import pool
from workbench.compiler.cpp import unit
from workbench.compiler.cpp.unit import Unit
from workbench.compiler.link import linkables
from workbench.compiler.model import Code, Request
from workbench.compiler.product import Product
from workbench.compiler.toolchain import diagnostics, flags, nvcc


def build_program(request: Request) -> bytes:
    """The executable's contents. Raises `CompileError`."""
    linked = [each if isinstance(each, Code) else unit.prepare(request.for_linked(each)) for each in request.link]
    product = pool.call(request.options, _build, unit.prepare(request), linked)
    if request.options.print_compiler_command:
        print(f"{product.tool}: {product.command}")
    return product.binary


def _build(main: Unit, linked: Sequence[Unit | Code]) -> Product:
    options = main.request.options
    common = flags.compiler_flags(options, assemble=True) + ["--relocatable-device-code=true"] * bool(linked)
    with tempfile.TemporaryDirectory(prefix="nvcc-") as directory:
        objects = []
        for number, each in enumerate(linked):
            path = Path(directory, f"linked{number}{linkables.SUFFIXES[each.kind] if isinstance(each, Code) else '.o'}")
            if isinstance(each, Code):
                path.write_bytes(each.data)
            else:
                _run(each, Path(directory, str(number)), [*common, "--compile"], path)
            objects.append(str(path))
        # The wheels keep their libraries in lib/, and nvcc looks in lib64/.
        libraries = Path(nvcc.find(options)).resolve().parents[1] / "lib"
        searched = [f"-L{libraries}", f"--linker-options=-rpath,{libraries}"] if libraries.is_dir() else []
        output = Path(directory, "program")
        product = _run(main, Path(directory, "main"), [*common, *searched], output, objects)
        return replace(product, binary=output.read_bytes())


def _run(prepared: Unit, directory: Path, arguments: list[str], output: Path, objects: Sequence[str] = ()) -> Product:
    directory.mkdir()
    product = nvcc.run(prepared, directory, arguments, output, objects)
    if product.failed:
        raise diagnostics.compile_error(prepared, product)
    return product
