# Look-alike classes of digits, CIFAR-10 or CIFAR-100.
name: asymmetric
