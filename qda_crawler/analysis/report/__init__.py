"""One HTML page about one or more sites. `site` gathers the figures, and `page` lays them out."""
