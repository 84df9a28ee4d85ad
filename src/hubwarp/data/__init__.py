"""The import stage, which turns public data sets and the user's files into graph stores."""
