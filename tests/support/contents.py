"""A notebook with every kind of content that an exported page must show."""

import base64
import struct
import zlib

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_raw_cell

from tests.support.panels import EXP, EXP_CASE


def png(width, height=40):
    """A blue picture, which a test tells from the others by its width."""

    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    rows = zlib.compress((b"\0" + b"\x30\x80\xd0" * width) * height)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")


PICTURES = """# Every kind of content
![beside](my%20picture.png) ![above](../above.png) <img src="my picture.png" width="50">
![attached](attachment:pasted.png) <img src="attachment:pasted.png"> [To the formulas](#The-formulas)

<!-- A note for the author alone. -->
<div class="alert alert-info">A box that is <b>never closed</b>."""

FORMULAS = r"""## The formulas
Inline $a_i * b_j < c_k * d$, a price of \$5 or \\$6, and `$code$`. $\newcommand{\bits}[1]{\lvert #1 \rangle}$

$$H_{2n} = \frac{1}{\sqrt 2} \begin{pmatrix} H_n & H_n \\ H_n & -H_n \end{pmatrix}$$

\begin{align} \bits{x} &= \sum_{k=0}^{N-1} x_k \\ t &\le \left\lceil {n \over 32} \right\rceil \end{align}

| Norm | Cost | Of a kernel with a long name | `and_one_more_column_that_cannot_wrap_at_all` | Last |
|---|---|---|---|---|
| $|x|$ | 2 | 3 | 4 | 5 |

#include is no heading.

```ptx
ld.global.f32 %f1, [%rd1];
```"""

SOLUTION = """<details><summary>Solution</summary>

```cpp
template <class T> __global__ void secret(T* x) {}
```
</details>"""

OUTPUTS = r"""import sys
from IPython.display import HTML, JSON, SVG, Image, Markdown, Math, display
print("working\rdone   \x1b[32mgreen\x1b[0m <b>text</b>", flush=True)
print("a warning", file=sys.stderr, flush=True)
display(Image("my picture.png", width=30), Math(r"e^{i\pi} = -1"), Markdown("**Strong** $y^2$"), JSON({"a": [1]}))
display(SVG('<svg xmlns="http://www.w3.org/2000/svg" width="74" height="20"><rect width="74" height="20"/></svg>'))
HTML("<table><tr>" + "".join(f"<td>column_{i}</td>" for i in range(30)) + "</tr></table>")"""

FIGURES = """import numpy as np, plotly.graph_objects as go
go.Figure(go.Bar(y=np.array([3.0, 1, 2])), {"title": "Bars </script>"}).show()
go.Figure(go.Scatter(y=[1, 3, 2, 4], mode="markers")).show(renderer="colab")"""


def write(directory):
    """Writes `directory`/every.ipynb and its pictures, one of them in the directory above. Its last run cell fails."""
    directory.mkdir(exist_ok=True)
    (directory / "my picture.png").write_bytes(png(71))
    (directory.parent / "above.png").write_bytes(png(72))
    cells = [
        new_markdown_cell(PICTURES, attachments={"pasted.png": {"image/png": base64.b64encode(png(73)).decode()}}),
        new_markdown_cell(FORMULAS),
        new_markdown_cell(SOLUTION),
        new_raw_cell("A raw cell: <b>as typed</b> $x$"),
        new_code_cell(OUTPUTS),
        new_code_cell(FIGURES),
        new_code_cell("# A folded cell\nfolded = 42", metadata={"jupyter": {"source_hidden": True}}),
        new_markdown_cell("### A folded section", metadata={"jp-MarkdownHeadingCollapsed": True}),
        new_markdown_cell("The answer is inside."),
        new_markdown_cell("## A panel"),
        new_code_cell(f"%load_ext workbench\n{EXP_CASE}"),
        new_code_cell(f"%%cuda_kernel --knob BLOCK=128,[256] --case exp_case --sizes 256,512\n{EXP}"),
        new_code_cell("1 / 0"),
        new_code_cell("print('nev' + 'er')"),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), directory / "every.ipynb")
    return directory / "every.ipynb"
