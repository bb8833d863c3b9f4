"""Exact neighbour search, and the votes that follow it.

`search` cuts queries into blocks, and `planner` picks a method for them: `scan`, `direct` or
`filtered`. Each pushes (reduced distance, row) pairs to `heaps`. Cheap arithmetic only discards
rows, so all push the values of the deciding formula, which `distance.metrics` defines.
`_core.simd.tile` explains tiles, panels, lines and lanes.
"""
