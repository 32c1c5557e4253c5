"""Run one semidefinite solve: from a graph of rods to a certified kernel and its spectrum.

A rod is an edge whose length the solve tries to keep. The mathematics is in ``lsde.sdp``, and this
package applies it to a fit. Start with ``plan.Plan``, which pairs a graph with its solver.
``solve_plan`` runs that and takes the kernel PCA in ``spectrum``, and ``user_warnings`` says what
the user should know of the result.
"""
