"""An experiment's figures, which are drawn from its tables alone."""
