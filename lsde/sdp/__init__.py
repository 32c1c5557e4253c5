"""The unfolding problem, its solvers and its certificate. Nothing here knows of estimators."""
