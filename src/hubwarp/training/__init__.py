"""The probe, train and evaluate stages."""
