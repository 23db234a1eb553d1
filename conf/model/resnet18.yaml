# With a 3×3 stem for images of up to 64 pixels. If pretrained, timm's `resnet18.a1_in1k`.
name: resnet18
