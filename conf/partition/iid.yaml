# The default: equal random shares.
name: iid
