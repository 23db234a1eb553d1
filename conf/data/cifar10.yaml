# CIFAR-10: downloaded once, or read from `data.path` in torchvision's layout.
name: cifar10
