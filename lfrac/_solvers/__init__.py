"""Solvers: the Newton engine and the methods on top of it."""
