"""From a document's content to a network's inputs."""
