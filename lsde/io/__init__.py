"""Save, load and pickle models, in a form that outlasts the classes that hold them today.

Start with ``models``, which has the entry points. docs/saving.md describes the format. A model is
saved in four steps, and loaded by undoing them:

1. ``state``, ``stream_state`` and ``parts`` turn its fitted state into a *plain tree*: nested
   dictionaries of arrays and scalars, under names that stay fixed.
2. ``row_table`` moves the training rows in that tree into tables, so that each is stored once.
3. ``schema`` encodes the estimator and that tree as *records*, which say what type they stand for.
4. ``container`` writes the records and their arrays to an npz file, through ``atomic_write``.

A pickle holds the records of the fitted state. ``version_1`` to ``version_4`` each upgrade the
records of that format version to the next, and ``old_addresses`` lets the oldest pickles open. No
other package knows how old a model is.
"""
