# Fashion-MNIST: downloaded once, or read from `data.path` in torchvision's layout.
name: fashion_mnist
