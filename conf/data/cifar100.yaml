# CIFAR-100: downloaded once, or read from `data.path` in torchvision's layout.
name: cifar100
