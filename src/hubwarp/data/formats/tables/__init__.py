"""`format: tables`: an edge list, with features and labels that are joined to it by id."""
