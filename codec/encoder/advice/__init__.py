"""The texture gates and the graph network, which tell the search which splits are worth trying."""
