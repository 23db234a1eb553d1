# Two networks choose trusted rows for each other (Li et al., ICLR 2020).
name: dividemix
