"""What is kept on a disk or in a bucket: models, runs, checkpoints and the encoded corpus."""
