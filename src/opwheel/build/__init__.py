"""From sources to a stamped wheel: the recipe, the two builders, repair and stamp."""
