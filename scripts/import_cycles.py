"""Fail if a module is in an import cycle. Imports in functions or for type checkers count too."""

import sys
from graphlib import CycleError, TopologicalSorter

import grimp

graph = grimp.build_graph("bnnbench", cache_dir=None)
imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
try:
    TopologicalSorter(imports).prepare()
except CycleError as error:
    sys.exit(f"These modules import each other: {' -> '.join(reversed(error.args[1]))}")
print(f"None of the {len(imports)} modules is in an import cycle.")
