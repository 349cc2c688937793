"""Mooncake's Python interface, served by Ferry."""

from ._installation import refuse_other_mooncakes

refuse_other_mooncakes()
