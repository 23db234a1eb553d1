# With a 3×3 stem for images of up to 64 pixels. If pretrained, timm's `resnet34.a1_in1k`.
name: resnet34
