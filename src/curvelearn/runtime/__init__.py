"""Threads, processes, clusters, progress and safe writing. Nothing here knows about curves."""
