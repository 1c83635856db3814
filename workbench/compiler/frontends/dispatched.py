"""The instantiations that a PyTorch extension's host code would make, so that its templates have code without it."""

from __future__ import annotations

import re
from dataclasses import replace

from workbench.compiler import lexical, symbols
from workbench.compiler.cpp import templates, unit
from workbench.compiler.frontends import deduction
from workbench.compiler.model import Request

# What stands for `scalar_t`, where the macro's types do not include float.
_SCALARS = {
    "AT_DISPATCH_INTEGRAL": "int",
    "AT_DISPATCH_REDUCED": "at::Half",
    "AT_DISPATCH_COMPLEX": "c10::complex<float>",
}


def with_instantiations(request: Request) -> Request:
    """Each template gets the arguments of its first launch that names no local variable. It can still deduce others."""
    text = request.source.text
    code = lexical.without_directives(lexical.code_of(text))
    named = {symbols.bare_name(each).strip() for each in (*request.instantiate, *request.types)}
    deducible = {each.name for each in deduction.deducible(request)}
    types, instances = dict(request.types), list(request.instantiate)
    for head in templates.heads(text):
        if (bare := symbols.bare_name(head.name)) in named:
            continue
        for launch in re.finditer(rf"\b{bare}\s*(?:<([^;{{}}]*?)>)?\s*<<<", code):
            macro = "".join(re.findall(r"\bAT_DISPATCH_[A-Z]+", code[: launch.start()])[-1:])
            given = launch[1] or ("scalar_t" if len(head.template_parameters) == 1 else "")
            arguments = re.sub(r"\bscalar_t\b", _SCALARS.get(macro, "float"), " ".join(given.split()))
            if arguments and all(
                _is_global(word, request) for word in re.findall(r"(?<![\w:])[^\W\d][\w:]*", arguments)
            ):
                if head.name in deducible:
                    types[head.name] = f"{head.name}<{arguments}>"
                else:
                    instances.append(f"{head.name}<{arguments}>")
                break
    return replace(request, types=types, instantiate=tuple(instances))


def _is_global(word: str, request: Request) -> bool:
    if "::" in word or word in ("true", "false", *request.knobs, *request.defines) or unit.TYPE_WORDS.fullmatch(word):
        return True
    code = lexical.code_of(request.source.text)
    heads = (head for _, _, head in lexical.declarations(lexical.without_directives(code)))
    declares = re.compile(rf"[^(<]*\b{word}\s*(=|$)")
    return bool(re.search(rf"#[ \t]*define[ \t]+{word}\b", code)) or any(map(declares.match, heads))
