"""The scikit-learn estimators: they check input, call a mode and expose its results."""
