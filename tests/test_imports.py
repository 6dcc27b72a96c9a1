from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_by_way_of_others():
    """Type-only and lazy imports count too. The error lists a circle."""
    graph = grimp.build_graph("patternry", "agent_patterns", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "patternry.core.agents.agent" in imports["patternry"]  # a type-only import
    assert set(TopologicalSorter(imports).static_order()) == graph.modules
