"""Kernels that their own compiler takes to a cubin. Each is a build of its own, and a part of its source's build."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from workbench.compiler import cache, pool, report
from workbench.compiler.frontends.python.dialect import Compiled, Definition
from workbench.compiler.frontends.python.script import signature_of
from workbench.compiler.model import Build, Request, Timings
from workbench.compiler.product import make_build


def assemble(request: Request, definition: Definition) -> Build:
    script, options, dialect = request.script, request.options, definition.dialect
    dialect.package.require()
    types = signature_of(request, definition)
    request = replace(request.bare(), types={definition.name: types})
    context = dialect.context(request)
    knobs = script.as_globals(request.knobs)
    parts = [script.digest, definition.name, repr(types), knobs, options.build_values(), context]
    key = cache.digest("assembled", *parts, dialect.package.identity)
    compiled = cache.remember(
        options, key, Compiled, lambda: pool.call(options, dialect.assemble, request, definition, types, context)
    )
    # The origin stays, so that a rebuild for another device chooses its target anew.
    request = replace(request, options=options.replace({"arch": compiled.arch}, options.origin("arch")))
    built = make_build(request, key, compiled.products)
    built = replace(built, stages={definition.name: compiled.stages}, types=request.types)
    report.announce(built, compiled.products)
    return built


def joined(linked: Build, parts: Mapping[str, Build]) -> Build:
    """`linked` holds the source's other kernels, if it has any."""
    if not parts:
        return linked
    builds = [*[linked] * bool(linked.entries), *parts.values()]
    code = builds[0] if len(builds) == 1 else linked
    spent = [each.timings.compile for each in builds if each.timings.compile is not None]
    return replace(
        linked,
        key=cache.digest([each.key for each in builds]) if len(builds) > 1 else builds[0].key,
        compiler=", ".join(dict.fromkeys(each.compiler for each in builds)),
        ptx=code.ptx,
        cubin=code.cubin,
        entries=tuple(entry for each in builds for entry in each.entries),
        timings=Timings(
            sum(spent) if spent else None, linked.timings.link, None, all(each.timings.cache_hit for each in builds)
        ),
        log="\n".join(each.log for each in builds if each.log),
        notes=tuple(note for each in builds for note in each.notes),
        stages={name: stages for each in builds for name, stages in each.stages.items()},
        types={name: types for each in builds for name, types in each.types.items()},
        parts=parts,
    )
