# For what needs PyTorch: the zoo's networks, the tutorial and the demo model's training. It is a
# second environment because PyTorch adds a gigabyte that building cimc has no use for.
name: cimc-torch
channels: [conda-forge]
dependencies:
  - pytorch-cpu=2.13  # The recorded zoo results are for the graphs that this version exports.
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
  - pip
  - pip:
      - onnxscript>=0.6  # For PyTorch's default exporter. conda-forge's is too old for it.
