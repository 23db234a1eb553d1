# Two views of a row share one sharpened prediction (Jiang et al., CIKM 2022).
name: fedlsr
