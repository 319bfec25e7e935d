"""CUDA C++ sources, one file per primitive. Installed as ``gpucave.kernels``."""
