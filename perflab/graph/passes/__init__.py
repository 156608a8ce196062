"""Graph passes. Each follows onnx-ir's pass protocol, and `catalogue` names them."""
