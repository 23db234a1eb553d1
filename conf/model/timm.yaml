# A backbone from timm, with a head.
name: timm
