# A deployment's own stack, on loopback.
name: processes
