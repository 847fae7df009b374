"""Results to MRML nodes, and nodes to the worker's input. Nothing here needs Qt or the running application.

The scene is in RAS and the rest of the package in LPS: the change is made here.
"""
