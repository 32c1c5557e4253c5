"""The scikit-learn estimators. They check input, run a fit and expose its results as attributes.

Start at ``base``, which has what they share. ``exact`` and ``landmark`` are thin shells around
``lsde.pipeline.fit``, and ``batch_state`` says what they keep of its result. ``incremental`` wraps
``lsde.stream``, ``detector`` the outlier score, and ``kernel`` mixes the learned kernel with a
standard one. ``locking`` lets threads share an estimator.
"""
