"""Keep a map up to date as rows arrive, change and go. This is the engine of ``IncrementalSDE``.

A stream is a store of rows, and a map that the batch stages refit from where it was. Start with
``state``, which says what a stream holds, and then ``changes``, which has the operations on it.

- ``store`` is the table of rows, and ``keys`` identifies them. ``window`` and ``reservoir`` bound
  its size, and ``sampling`` draws stable samples from it.
- ``schedule`` says when the map is refitted, and ``refit`` does it. ``layout_rows`` and
  ``warm_start`` go on from the last map, and ``drift`` measures how far it moved.
- ``erasure`` leaves nothing in a map from which a lost row could be solved for.
- ``settings`` has the user's parameters, and ``scales`` the scales for ``standardize=True``.

These terms are used throughout:

arrival number
    A row's place in the order of arrival, from 0. It is never reused. Arrays that are called
    ``numbers`` hold these, and ``positions`` are indices into some array.
anchor
    A row whose coordinates the map stores. Every other row is placed from the anchors.
layout, map at true scale
    The two kinds of map. The second keeps the distances along a sheet, which is a surface that can
    lie flat. The first is a neighbour embedding, for data that cannot.
cloud
    Data whose neighbourhoods have over three dimensions.
novel region
    A group of recent rows that lie nearer to each other than to the map, as a new class does.
"""
