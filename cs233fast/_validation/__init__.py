"""The one door through which user input becomes clean arrays. Kernels check nothing."""
