"""The analyses of Toews and Wells (2016) on a labelled library. docs/evaluate.md defines each figure."""
