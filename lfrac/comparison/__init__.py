"""`lfrac.compare`: the problem, the methods that suit it, their trials, and the report."""
