"""Models of tables, whose columns are numbers or categories and whose cells may be missing."""
