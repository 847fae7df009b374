ShapeSimilarityTest = None
