"""A stream: a store of rows, and a map that the batch stages refit from where it was.

``changes`` adds and erases rows. The ``window`` and the ``reservoir`` bound the ``store``, the
``schedule`` says when to ``refit``, and ``state`` works out whatever need not be stored.
"""
