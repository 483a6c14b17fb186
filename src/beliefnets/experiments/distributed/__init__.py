"""How the processes of a distributed job find each other."""
