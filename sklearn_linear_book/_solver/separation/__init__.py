"""Finding separation, under which a likelihood has no maximum."""
