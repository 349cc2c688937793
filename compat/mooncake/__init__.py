"""Mooncake's Python interface, served by Ferry."""
