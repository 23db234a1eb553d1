# 150 rows that ship with scikit-learn.
name: iris
