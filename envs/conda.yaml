# conda env create --file envs/conda.yaml && conda activate bnnbench
name: bnnbench
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint pins.txt
      - --editable ..[slurm]
