import pytest
from IPython.core.completer import provisionalcompleter


@pytest.mark.parametrize(
    ("typed", "completed"),
    [
        ("%%cuda_kernel --fas", ["%%cuda_kernel --fast-math"]),
        ("%%cuda_kernel --gpu-m", ["%%cuda_kernel --gpu-max-reg"]),
        ("%kernel_init --debug --no-fas", ["%kernel_init --debug --no-fast-math"]),
        ("%%cuda_kernel --compiler nv", ["%%cuda_kernel --compiler nvcc", "%%cuda_kernel --compiler nvrtc"]),
        ("%%cuda_kernel --arch sm_90", ["%%cuda_kernel --arch sm_90", "%%cuda_kernel --arch sm_90a"]),
    ],
)
def test_tab_completes_flags_and_values(shell, typed, completed):
    with provisionalcompleter():
        found = list(shell.Completer.completions(typed, len(typed)))
    assert sorted(typed[: each.start] + each.text for each in found) == completed


def test_the_help_lists_the_flags(shell):
    text = shell.object_inspect("%%cuda_kernel")["docstring"]
    assert all(flag in text for flag in ("--knob", "--[no-]fast-math", "--gpu-max-reg N"))
