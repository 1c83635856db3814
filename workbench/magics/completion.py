"""Tab completion of a magic's flags and of their values."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from workbench import compiler
from workbench.magics import flags
from workbench.magics.flags import Flag
from workbench.options import OPTIONS, kinds


def complete(line: str, tables: Mapping[str, Sequence[Flag]]) -> tuple[str, list[str]]:
    """The word that `line` ends in, and what it could be. `tables` maps `%%name` to its flags."""
    *before, word = re.split(r"\s+", line.lstrip())
    if not before or before[0] not in tables:
        return word, []
    known = flags.spellings(tables[before[0]])
    last = known.get(before[-1])
    choices: Sequence[str]
    if last is None or last.metavar is None:
        choices = [name for name in known if word.startswith("--n") or not name.startswith("--no-")]
    elif last.option == "arch":
        choices = compiler.architectures()
    elif last.option and isinstance(kind := OPTIONS[last.option].kind, kinds.Choice):
        choices = [str(value) for value in kind.values]
    else:
        choices = list(compiler.kept_files()) if last.name == "--link" else []
    return word, [choice for choice in choices if choice.startswith(word)]


def register(shell: Any, tables: Mapping[str, Sequence[Flag]]) -> None:
    from IPython.core import completer

    if not (completing := getattr(shell, "Completer", None)):
        return
    if not hasattr(completer, "context_matcher"):  # IPython 7, as on Colab.
        completing.magic_arg_matchers.append(lambda _: complete(completing.text_until_cursor, tables)[1])
        return

    def workbench_flags(context: Any) -> Any:
        word, choices = complete(context.text_until_cursor, tables)
        completions = [completer.SimpleCompletion(choice, type="param") for choice in choices]
        return {"completions": completions, "matched_fragment": word, "suppress": bool(choices)}

    matcher = completer.context_matcher(identifier="workbench.flags", priority=100)(workbench_flags)
    others = [each for each in completing.custom_matchers if getattr(each, "__name__", "") != matcher.__name__]
    completing.custom_matchers[:] = [*others, matcher]
