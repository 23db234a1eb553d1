"""The wire between processes. All use of Flower's internals is here, and the exact version pin guards it."""
