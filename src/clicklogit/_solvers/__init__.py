"""The solvers, the one training loop, and the choice of the penalty."""
