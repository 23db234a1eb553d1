name: classes
sites: 10
classes: 5
