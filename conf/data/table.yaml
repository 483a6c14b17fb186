# A table of your own: CSV, TSV, xlsx, Parquet, npz, npy or mat. Give data.path, and data.label if it has classes.
defaults:
  - /schema/data/table@_here_
