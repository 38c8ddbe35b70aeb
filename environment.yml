# The research environment, for `conda env create`. ./run.sh builds the same one in .venv.
# pyproject.toml names the libraries, and requirements.lock pins them. They come through pip,
# because conda-forge has no TensorFlow for this Python.
name: cvmlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  - pip:
      - --requirement requirements.lock
      - --editable .
