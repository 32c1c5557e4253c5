"""What every stage runs on: array helpers, pools of threads, Dask tasks and the compiler.

Nothing here knows about embeddings. Start with ``arrays``, whose types appear everywhere.

Work is spread over cores in three ways, none of which changes a result:

- ``workers.Workers`` maps a function over blocks of data, as Dask tasks if that gains anything.
  It relies on ``schedulers``, which runs the tasks, and on ``shuffle``, which regroups blocks.
- ``loop_threads.LoopThreads`` splits one loop among threads.
- ``lockstep.Lockstep`` runs a compiled loop whose threads must often wait for each other.

``threads`` says how many threads may be used, and keeps those of BLAS out of their way.

Compiled code takes its decorators from ``compiler`` and its vector instructions from ``simd``, and
is kept on disk by ``compile_cache``. These modules and ``lockstep`` are slow to import, so code
that depends on them is imported only when it is first needed.

``eigen`` is an iterative eigensolver, and ``progress`` shows progress bars.
"""
