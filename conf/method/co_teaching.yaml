# Two networks each train on the rows that the other finds easy (Han et al., 2018).
name: co_teaching
