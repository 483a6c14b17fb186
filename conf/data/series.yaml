# Series or sounds of your own: a .ts file, a table, an array, or a folder of sounds or of CSV files. Give data.path.
defaults:
  - /schema/data/series@_here_
