"""What training and serving share: presets, the manifest, the decision rule and the scores."""
