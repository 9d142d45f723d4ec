"""Linear solvers for one connected component, and the planner that chooses among them."""
