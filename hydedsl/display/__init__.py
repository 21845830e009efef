"""Networks, answers and fits as pictures and HTML. Only `charts` and what builds on it import Matplotlib."""
