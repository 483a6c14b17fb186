"""Series and sounds, from arrays, files and folders."""
