"""A source's host code, built to be run: objects whose functions Python can call, and their link."""

from workbench.compiler.host.exports import MAIN, Definition, Function, Kind, definitions
from workbench.compiler.host.linking import LINKED_BINARY, executable, link, nvidia_libraries
from workbench.compiler.host.objects import HostCode, build
