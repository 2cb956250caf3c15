"""This package runs a comparison: its candidates, their checks and the selections made from them."""
