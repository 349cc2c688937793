from ._installation import not_offered

raise not_offered(__name__, "Mooncake Store")
