"""Many rows or many machines: the memory budget, streaming, spilling to disk, and Dask."""
