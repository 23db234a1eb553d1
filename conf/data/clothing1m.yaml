# Your copy of Clothing1M at `data.path`, in its official layout. Images are read from disk as they are needed.
name: clothing1m
