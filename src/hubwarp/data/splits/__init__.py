"""The examples of a graph, and their division into training, validation and the test."""
