name: convnet
