"""`Dataset` to padded segment arrays, and the aggregation over them."""
