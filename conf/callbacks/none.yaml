# Only the callbacks that every job has.
{}
