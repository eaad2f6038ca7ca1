"""The networks that we register, and the ensemble of several."""
