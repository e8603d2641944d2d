"""Starts brokers and outside clients for the tests."""
