"""What any compiled kernel is written with: SIMD vectors, their functions, and a disk cache."""
