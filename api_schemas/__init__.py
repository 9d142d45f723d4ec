"""Request and response models, and their JSON and MessagePack encodings."""
