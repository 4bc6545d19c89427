# For what needs PyTorch: the zoo's networks, the tutorial and the demo model's training. It is a
# second environment because PyTorch adds a gigabyte that building cimc has no use for.
name: cimc-torch
channels: [conda-forge]
dependencies:
  - pytorch-cpu
  - torchvision=*=cpu*
  - huggingface_hub
  - safetensors
  # As in environment.yml, since the module that is built there is imported here.
  - python=3.11
  - onnx=1.22
  - onnxruntime=1.24.2=*cpu*
  - numpy
  - matplotlib-base
  - pytest
