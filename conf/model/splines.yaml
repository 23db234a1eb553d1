name: splines
