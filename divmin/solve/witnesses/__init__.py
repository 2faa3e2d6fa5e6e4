"""The search for interior points, separating directions, rays and the smallest feasible radius."""
