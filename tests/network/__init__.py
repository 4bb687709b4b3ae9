"""Hosts in network namespaces, and the tests that run castsignd on them."""
