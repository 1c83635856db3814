"""Source and options in; an immutable build out. All of it is thread-safe, and none of it needs a GPU."""

from workbench.compiler.export import export
from workbench.compiler.frontends import build, parameters
from workbench.compiler.inspect.listing import ptx_listing
from workbench.compiler.inspect.sass import format_sass, sass_listing
from workbench.compiler.inspect.signatures import variables
from workbench.compiler.knobs import Knob, knob_value, knobs_from, parse_knob
from workbench.compiler.link.linkables import read_linkables
from workbench.compiler.model import Build, Code, Entry, Line, Parameter, Request, Source
from workbench.compiler.pool import speculating, warm_up
from workbench.compiler.report import warnings_of
from workbench.compiler.source import keep_file, kept_files, read_source
from workbench.compiler.toolchain.entries import find_entry
from workbench.compiler.toolchain.toolkit import architectures
