"""Windowing, resampling, quality checks, spectra and scalar signal features."""
