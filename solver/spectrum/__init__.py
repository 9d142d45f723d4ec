"""The Laplacian of one component: products, factorization, eigenpairs and matrix functions."""
