"""What the kernels share: compilation, SIMD, tiles, threads, row blocks and progress."""
