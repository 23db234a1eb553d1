# The default: worker processes on this machine.
name: local
