"""Where in the picture quality matters: weight maps, boxes, masks and poses."""
