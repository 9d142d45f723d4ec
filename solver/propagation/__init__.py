"""Model selection, the solve on a whole graph, and predictions from its solution."""
