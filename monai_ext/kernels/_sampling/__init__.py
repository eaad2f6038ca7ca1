"""The loops behind `sampler.sample`."""
