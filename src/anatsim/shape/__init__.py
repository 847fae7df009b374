"""Statistical shape models and their Bhattacharyya overlap."""
