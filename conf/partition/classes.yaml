# Each site holds only some classes.
name: classes
