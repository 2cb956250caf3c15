"""Sessions: running, storing, finding and exporting them."""
