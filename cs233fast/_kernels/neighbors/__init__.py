"""Exact neighbour search, and the votes that follow it. `search.Searcher` is the way in."""
