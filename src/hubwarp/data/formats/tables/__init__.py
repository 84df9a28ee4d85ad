"""This package reads `format: tables`: an edge list, with features and labels joined by id."""
