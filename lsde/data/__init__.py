"""Turn what a user passes into checked rows, and measure the distances between those rows.

Start with ``points``. Its class ``Points`` is how every later stage sees the data, whatever its
form and its metric. ``validation`` is where an estimator's input comes in.

Reading the input:

- ``validation`` checks it against an estimator's columns, and ``conversion`` checks its values.
- ``containers`` and ``frames`` unwrap Dask collections, matrices on disk and data frames.
- ``categories`` and ``scaling`` do the work of ``standardize=True``, and ``labels`` reads ``y``.
- ``far_groups`` refuses groups of rows that lie too far apart for one map.

Input that may be on Dask:

- ``blocks`` runs a function over the rows, a block at a time.
- ``dask_passes`` prepares an array to be read several times.
- ``pairing`` pairs the rows of X with those of its labels, keys or map.

Measuring distances:

- ``point_factory`` chooses the subclass of ``Points`` that suits an input and a metric.
- The subclasses are in ``points`` (Euclidean), ``metric`` (other metrics), ``precomputed`` (given
  distances) and ``imputation`` (missing values).
- ``exact_index`` and ``compiled_search`` find Euclidean nearest neighbours exactly.
- ``affine`` writes a row as a combination of its neighbours.
- ``projection`` finds principal axes.
"""
