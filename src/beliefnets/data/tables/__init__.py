"""Tables in every format, behind one ``Table`` that is read a block of rows at a time."""
