# conda env create -f environment.yml && conda activate lfrac
name: lfrac
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - numpy>=2.0
  - scipy>=1.13
  - scikit-learn>=1.8
  - pandas>=2.3
  - cvxpy>=1.6
  - joblib>=1.4
  - threadpoolctl>=3.5
  - matplotlib-base>=3.9
  - tqdm>=4.66
  - openpyxl>=3.1
  - pyarrow>=16
  - beautifulsoup4>=4.13
  - filelock>=3.13
  - lazy-loader>=0.4
  - skrub>=0.8
  - lightgbm>=4.7
  - narwhals>=2.0.1
  - skops>=0.13
  - ipywidgets>=8.1
  - jupyterlab>=4.2
  - pip
  - pip:
      - --editable .
