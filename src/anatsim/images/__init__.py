"""3D SIFT-Rank features, and the neighbour graph and audit of a library of scans."""
