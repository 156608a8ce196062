"""What any engine that loads ONNX files needs to know of them."""
