# The tests run many more providers on one host than the default of 100 leaves room for.
limits {
  http_max_conns_per_client = 1000
}
